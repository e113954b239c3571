mapperd_test(mapctl_test LABEL unit SOURCES daemon_test.cc files_test.cc mapctl_test.cc
             DEPS fabric_text routing service test_sim)
add_dependencies(mapctl_test mapctl)
target_sources(mapctl_test PRIVATE issue_test.cc)
target_link_libraries(mapctl_test PRIVATE settings trust)
target_sources(mapctl_test PRIVATE launch_test.cc)
target_link_libraries(mapctl_test PRIVATE edition test_maps)
target_sources(mapctl_test PRIVATE prove_test.cc)
target_link_libraries(mapctl_test PRIVATE prove)
