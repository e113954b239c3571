mapperd_library(test_files SOURCES files.cc)
target_compile_definitions(test_files PRIVATE MAPPERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                              MAPPERD_BUILD_DIR="${PROJECT_BINARY_DIR}")

add_executable(mapperd-traffic traffic_main.cc)
target_link_libraries(mapperd-traffic PRIVATE absl::strings absl::time fmt::fmt PkgConfig::ibmad)
add_executable(mapperd-probe probe_main.cc)
target_link_libraries(mapperd-probe PRIVATE discovery fabric_text)
set_target_properties(mapperd-traffic mapperd-probe
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

add_library(mapperd-timeout MODULE timeout_preload.cc)
target_link_libraries(mapperd-timeout PRIVATE PkgConfig::ibumad)
set_target_properties(mapperd-timeout PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

find_library(MAPPERD_SHIM umad2sim PATH_SUFFIXES umad2sim)
mapperd_library(test_sim SOURCES opensm.cc process.cc simulator.cc traffic.cc
                DEPS fabric_text host test_files)
set_source_files_properties(simulator.cc PROPERTIES COMPILE_DEFINITIONS
                                                    MAPPERD_SHIM="${MAPPERD_SHIM}")
add_dependencies(test_sim mapperd-traffic mapperd-timeout)
mapperd_library(test_story SOURCES story.cc DEPS routing)
mapperd_library(test_credentials SOURCES credentials.cc DEPS trust)

add_library(mapperd-tap MODULE tap.cc)
target_link_libraries(mapperd-tap PRIVATE PkgConfig::ibumad)
add_executable(mapperd-meddle meddle_main.cc)
target_link_libraries(mapperd-meddle PRIVATE fmt::fmt PkgConfig::ibmad)
set_target_properties(mapperd-tap mapperd-meddle
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
mapperd_library(test_site SOURCES jobs.cc site.cc DEPS decide service test_sim test_story verify)
set_source_files_properties(site.cc PROPERTIES COMPILE_DEFINITIONS MAPPERD_SHIM="${MAPPERD_SHIM}")
add_dependencies(test_site mapctl mapperd mapperd-meddle mapperd-opensm mapperd-tap)

add_library(mapperd-fake-verbs SHARED fake_verbs_preload.cc)
set_target_properties(mapperd-fake-verbs PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
mapperd_library(test_verbs SOURCES fake_verbs.cc DEPS host test_files)
add_dependencies(test_verbs mapperd-fake-verbs)
mapperd_library(test_etcd SOURCES etcd.cc DEPS test_credentials test_sim)

add_library(mapperd-network MODULE network_preload.cc)
add_library(mapperd-port MODULE port_preload.cc)
set_target_properties(mapperd-network mapperd-port PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
mapperd_library(test_cluster SOURCES cluster.cc cluster_node.cc network.cc
                DEPS mapclient test_etcd test_site)
add_dependencies(test_cluster mapperd-network mapperd-port)
