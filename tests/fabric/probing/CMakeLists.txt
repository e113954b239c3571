add_library(mapperd-xdr MODULE xdr_preload.cc)
target_link_libraries(mapperd-xdr PRIVATE PkgConfig::ibumad)
set_target_properties(mapperd-xdr PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

mapperd_test(probing_test LABEL fabric SOURCES any_switch_test.cc probing_test.cc DEPS sim)
add_dependencies(probing_test mapperd-xdr)
