mapperd_test(cluster_test LABEL fabric
             SOURCES agent_test.cc cluster_test.cc outage_test.cc peer.cc round_test.cc
                     store_test.cc trust_test.cc witness.cc
             DEPS election mapfile rpc sim test_support agent)

add_executable(names-user names_user_main.cc)
target_link_libraries(names-user PRIVATE mapclient)
set_target_properties(names-user PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_sources(cluster_test PRIVATE names_test.cc)
add_dependencies(cluster_test names-user)
