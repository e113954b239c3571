mapperd_test(settings_test LABEL unit SOURCES settings_test.cc DEPS settings)
mapperd_test(service_test LABEL unit SOURCES listener_test.cc server_test.cc DEPS service test_files)
