mapperd_test(opensm_test LABEL unit THREADED DEPS opensm_protocol routing sim)
