add_library(mapperd-fake-verbs SHARED fake_verbs_preload.cc)
set_target_properties(mapperd-fake-verbs PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
mapperd_library(test_support SOURCES fake_verbs.cc DEPS sim)
add_dependencies(test_support mapperd-fake-verbs)
