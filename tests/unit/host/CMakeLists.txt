mapperd_test(files_test LABEL unit SOURCES files_test.cc DEPS host test_files)
mapperd_test(inventory_test LABEL unit SOURCES inventory_test.cc supervisor_test.cc
             DEPS mapperd-fake-verbs inventory supervisor test_sim test_verbs)
