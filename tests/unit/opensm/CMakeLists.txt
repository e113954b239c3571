mapperd_test(opensm_test LABEL unit THREADED SOURCES wire_test.cc DEPS opensm_protocol routing sim)
