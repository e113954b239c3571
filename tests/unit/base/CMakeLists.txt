mapperd_test(base_test LABEL unit THREADED DEPS sim)
