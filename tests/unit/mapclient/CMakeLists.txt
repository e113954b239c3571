mapperd_test(mapclient_test LABEL unit
             SOURCES lookup_test.cc map_file_test.cc package_test.cc watch_test.cc
             DEPS map_file mapclient test_files test_maps test_sim verify)
add_dependencies(mapclient_test mapclient_lookup)
target_compile_definitions(mapclient_test PRIVATE
  LIBMAPCLIENT_DIR="${PROJECT_SOURCE_DIR}/libmapclient" CMAKE_COMMAND="${CMAKE_COMMAND}"
  INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}" SANITIZED=$<BOOL:${MAPPERD_SANITIZE}>)
