mapperd_library(test_candidate SOURCES candidate.cc DEPS election sim)
add_executable(mapperd-candidate candidate_main.cc)
target_link_libraries(mapperd-candidate PRIVATE test_candidate)
set_target_properties(mapperd-candidate
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

mapperd_test(etcd_test LABEL fabric SOURCES election_test.cc store_test.cc
             DEPS store_contract test_candidate)
add_dependencies(etcd_test mapperd-candidate)
mapperd_test(move_test LABEL fabric SOURCES move_test.cc DEPS test_candidate)
add_dependencies(move_test mapperd)
