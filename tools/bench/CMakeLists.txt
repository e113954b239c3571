add_executable(map_bench map_bench.cc)
target_link_libraries(map_bench PRIVATE map_file mapclient store test_files test_maps
                                        benchmark::benchmark_main)
