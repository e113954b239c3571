mapperd_test(tree_wire_test LABEL unit SOURCES wire_test.cc DEPS test_credentials test_files tree_wire)
