add_executable(names-user names_user_main.cc)
target_link_libraries(names-user PRIVATE mapclient)
set_target_properties(names-user PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

mapperd_test(cluster_test LABEL fabric FILTER -*UpgradeTest*
             SOURCES agent_test.cc cluster_test.cc names_test.cc outage_test.cc round_test.cc
                     scripted_node.cc served_map_checker.cc store_test.cc trust_test.cc
                     upgrade_test.cc
             DEPS agent election sim test_support)
add_dependencies(cluster_test names-user)
