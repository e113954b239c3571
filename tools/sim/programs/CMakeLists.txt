# The programs and preloaded libraries that a simulated site starts.
add_executable(mapperd-traffic traffic_main.cc)
target_link_libraries(mapperd-traffic PRIVATE absl::strings absl::time fmt::fmt PkgConfig::ibmad)
add_executable(mapperd-meddle meddle_main.cc)
target_link_libraries(mapperd-meddle PRIVATE fmt::fmt PkgConfig::ibmad)
set(programs mapperd-traffic mapperd-meddle)

foreach(name disk model network umad)
  add_library(mapperd-${name} MODULE ${name}_preload.cc)
  set_target_properties(mapperd-${name} PROPERTIES CXX_VISIBILITY_PRESET default)
  list(APPEND programs mapperd-${name})
endforeach()
target_link_libraries(mapperd-model PRIVATE sim_model)
target_link_libraries(mapperd-umad PRIVATE sim_model PkgConfig::ibumad)

set_target_properties(${programs} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_custom_target(sim_programs DEPENDS ${programs})
