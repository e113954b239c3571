add_executable(map_bench map_bench.cc)
target_link_libraries(map_bench PRIVATE map_file mapclient store test_files test_maps
                                        benchmark::benchmark_main)
add_executable(bench-discovery discovery_bench.cc)
target_link_libraries(bench-discovery PRIVATE test_sim)
add_dependencies(bench-discovery mapperd-probe)
