add_executable(mapctl change.cc daemon.cc describe.cc history.cc inventory.cc json.cc main.cc maps.cc
                      nodes.cc output.cc route.cc source.cc status.cc verify.cc)
target_link_libraries(mapctl PRIVATE fabric_text routing service settings verify absl::time
                                     CLI11::CLI11)
target_sources(mapctl PRIVATE issue.cc kit.cc)
target_link_libraries(mapctl PRIVATE trust absl::cleanup)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O1
                            COMPILE_DEFINITIONS MAPPERD_VERSION="${PROJECT_VERSION}")
install(TARGETS mapctl RUNTIME)
