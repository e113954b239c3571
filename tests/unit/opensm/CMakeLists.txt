mapperd_test(opensm_test LABEL unit THREADED DEPS commit opensm_logic routing sim)
