mapperd_test(fabric_test LABEL unit
             SOURCES changes_test.cc dump_test.cc hosts_test.cc model_test.cc tables_test.cc
                     host_list_test.cc host_report_test.cc
             DEPS fabric_text host test_files)
