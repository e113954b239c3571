mapperd_test(service_test LABEL unit SOURCES endpoint_test.cc server_test.cc DEPS service test_files)
target_link_libraries(service_test PRIVATE health_proto reflection_proto test_sim)
mapperd_test(metrics_test LABEL unit SOURCES metrics_test.cc DEPS metrics test_sim)
# Under ASan, GCC 12 reports this inside std::regex (GCC bug 105616).
set_source_files_properties(metrics_test.cc PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
