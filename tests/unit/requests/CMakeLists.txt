mapperd_test(requests_test LABEL unit DEPS mapfile requests sim)
