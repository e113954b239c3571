mapperd_test(opensm_test LABEL unit SOURCES wire_test.cc DEPS opensm_protocol routing sim)
