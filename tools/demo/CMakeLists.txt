add_executable(mapperd-demo cast.cc main.cc supervise.cc tour.cc)
target_link_libraries(mapperd-demo PRIVATE test_site)

mapperd_test(demo_test LABEL fabric SOURCES ${PROJECT_SOURCE_DIR}/tests/fabric/demo_test.cc
             DEPS test_sim)
add_dependencies(demo_test mapperd-demo)
