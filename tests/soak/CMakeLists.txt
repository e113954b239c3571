mapperd_library(soak SOURCES judge.cc runner.cc storm.cc DEPS sim)

add_executable(mapperd-soak main.cc)
target_link_libraries(mapperd-soak PRIVATE soak)
mapperd_use_precompiled(mapperd-soak)
set_target_properties(mapperd-soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_dependencies(mapperd-soak site_programs)

mapperd_test(soak_test LABEL fabric SOURCES soak_test.cc DEPS soak)
add_dependencies(soak_test mapperd-soak)
