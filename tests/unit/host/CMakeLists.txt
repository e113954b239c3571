mapperd_test(files_test LABEL unit SOURCES files_test.cc DEPS host test_files)
mapperd_test(inventory_test LABEL unit SOURCES inventory_test.cc supervisor_test.cc
             DEPS mapperd-fake-verbs inventory supervisor test_sim test_verbs)
mapperd_test(serving_test LABEL unit SOURCES listener_test.cc worker_test.cc
             DEPS serving test_files absl::synchronization)
mapperd_test(settings_test LABEL unit SOURCES settings_test.cc DEPS settings)
