mapperd_test(requests_test LABEL unit THREADED DEPS mapfile requests sim)
