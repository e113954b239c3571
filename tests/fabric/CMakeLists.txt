mapperd_test(discovery_test LABEL fabric SOURCES discovery_test.cc DEPS test_sim)
add_dependencies(discovery_test mapperd-probe)
