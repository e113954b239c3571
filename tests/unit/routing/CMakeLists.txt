mapperd_test(routing_test LABEL unit
             SOURCES decide_test.cc holds_test.cc promises_test.cc router_test.cc
             DEPS decide fabric_text host test_files test_story)
