mapperd_test(requests_test LABEL unit DEPS daemon_request requests sim)
