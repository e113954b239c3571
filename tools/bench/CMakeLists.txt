mapperd_library(bench SOURCES bench.cc DEPS test_site)
foreach(name balance churn cluster discovery outage route)
  add_executable(bench-${name} ${name}_bench.cc)
  target_link_libraries(bench-${name} PRIVATE bench decide safe_waves test_cluster absl::time)
endforeach()
add_dependencies(bench-discovery mapperd-probe)

add_executable(bench-map map_bench.cc)
target_link_libraries(bench-map PRIVATE edition mapclient store test_files test_maps
                                        benchmark::benchmark_main)

add_executable(bench-links links_bench.cc)
target_link_libraries(bench-links PRIVATE links test_credentials test_files)
