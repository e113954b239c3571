# This folder holds what the commands share. draw/, export/ and prove/ add their own sources.
file(GLOB sources CONFIGURE_DEPENDS
     *.cc admin/*.cc cli/*.cc doctor/*.cc inspect/*.cc jobs/*.cc peers/*.cc preflight/*.cc)
list(FILTER sources EXCLUDE REGEX "/launchers.cc$")  # Pure, and has unit tests.
mapperd_library(launchers SOURCES jobs/launchers.cc DEPS fabric)
add_executable(mapctl ${sources})
target_link_libraries(mapctl PRIVATE launchers
  doctor common_requests mapfile formats mapclient routing rpc config trust verify
  absl::time CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cc PROPERTIES
                            COMPILE_DEFINITIONS MAPPERD_VERSION="${PROJECT_VERSION}")
# nlohmann-json is slow to compile, so mapctl has a precompiled header of its own.
target_precompile_headers(mapctl PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h
                                         <nlohmann/json.hpp>)
# No silent conversions: a Json never turns into another type, nor an enum into its number.
target_compile_definitions(mapctl PRIVATE JSON_USE_IMPLICIT_CONVERSIONS=0
                                          JSON_DISABLE_ENUM_SERIALIZATION=1)
# CLI11 is slow to compile. With options of their own, these two stay out of the unity build.
set_source_files_properties(cli/main.cc cli/syntax.cc PROPERTIES COMPILE_OPTIONS -O1)

add_executable(mapperd-rank jobs/rank_main.c)
target_compile_definitions(mapperd-rank PRIVATE _GNU_SOURCE)
target_link_libraries(mapperd-rank PRIVATE mapclient)
add_dependencies(mapctl mapperd-rank)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(mapctl mapperd-rank PROPERTIES INSTALL_RPATH $ORIGIN/${lib_from_bin})
install(TARGETS mapctl mapperd-rank RUNTIME COMPONENT mapperd)

foreach(folder draw export prove)
  add_subdirectory(${folder})
endforeach()
