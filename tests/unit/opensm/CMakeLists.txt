mapperd_test(opensm_test LABEL unit THREADED DEPS opensm_logic routing sim)
