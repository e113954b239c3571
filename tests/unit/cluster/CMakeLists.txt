mapperd_test(cluster_unit_test LABEL unit SOURCES errands_test.cc roster_test.cc wire_test.cc
             DEPS roster test_credentials test_files)
