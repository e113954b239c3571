add_executable(mapctl
  change.cc complete.cc daemon.cc describe.cc diff.cc env.cc exec.cc help.cc history.cc
  host_option.cc hostfile.cc inventory.cc issue.cc json.cc kit.cc launch.cc main.cc maps.cc names.cc
  nodes.cc output.cc parse.cc peer_hosts.cc peers.cc pick.cc reach.cc route.cc shell_line.cc
  snapshot.cc source.cc status.cc syntax.cc verify.cc)
target_link_libraries(mapctl PRIVATE daemon_request mapfile formats inquiry mapclient routing rpc config trust verify absl::cleanup absl::time CLI11::CLI11)
set_source_files_properties(main.cc PROPERTIES
                            COMPILE_DEFINITIONS MAPPERD_VERSION="${PROJECT_VERSION}")
mapperd_use_precompiled(mapctl)
# CLI11 is slow to compile.
set_source_files_properties(parse.cc syntax.cc PROPERTIES COMPILE_OPTIONS ${MAPPERD_TEST_OPTIMIZATION})

add_executable(mapperd-rank rank_main.c)
target_compile_definitions(mapperd-rank PRIVATE _GNU_SOURCE)
target_link_libraries(mapperd-rank PRIVATE mapclient)
add_dependencies(mapctl mapperd-rank)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(mapctl mapperd-rank PROPERTIES INSTALL_RPATH $ORIGIN/${lib_from_bin})
install(TARGETS mapctl mapperd-rank RUNTIME COMPONENT mapperd)

foreach(folder doctor draw export prove)
  add_subdirectory(${folder})
endforeach()
