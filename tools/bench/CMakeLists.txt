mapperd_library(bench SOURCES bench.cc route_tracer.cc DEPS sim)
add_custom_target(benchmarks DEPENDS site_programs bench-links bench-map bench-remote)
foreach(name balance churn client cluster discovery events observe outage route)
  add_executable(bench-${name} ${name}_bench.cc)
  target_link_libraries(bench-${name} PRIVATE bench commit sim absl::time)
  mapperd_use_precompiled(bench-${name})
  add_dependencies(benchmarks bench-${name})
endforeach()

add_executable(mapperd-probe probe_main.cc)
target_link_libraries(mapperd-probe PRIVATE discovery formats)
set_target_properties(mapperd-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_dependencies(bench-discovery mapperd-probe)

add_executable(first-lookup first_lookup.c)
target_include_directories(first-lookup PRIVATE ${PROJECT_SOURCE_DIR}/libmapclient/include)
add_executable(sa-queries sa_queries.cc)
target_link_libraries(sa-queries PRIVATE PkgConfig::ibmad)
set_target_properties(first-lookup sa-queries
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_dependencies(bench-client first-lookup sa-queries)

add_executable(bench-map map_bench.cc)
target_link_libraries(bench-map PRIVATE mapfile mapclient store sim benchmark::benchmark_main)

add_executable(bench-links links_bench.cc)
target_link_libraries(bench-links PRIVATE rpc sim)

add_executable(bench-remote remote_bench.cc)
target_link_libraries(bench-remote PRIVATE rpc agent mapclient sim)
add_dependencies(bench-remote mapclient-grpc)
