mapperd_test(opensm_test LABEL unit SOURCES wire_test.cc DEPS opensm_wire routing test_files)
