mapperd_test(mapclient_test LABEL unit SOURCES lookup_test.cc map_file.cc map_file_test.cc watch_test.cc
                                               pick_test.cc runtime_test.cc
             DEPS mapfile mapclient sim verify)

# A sanitized library is not the one that is installed: it needs the sanitizers' own.
if(NOT MAPPERD_SANITIZE)
  target_sources(mapclient_test PRIVATE package_test.cc)
  target_link_libraries(mapclient_test PRIVATE sim)
  add_dependencies(mapclient_test mapclient-grpc)
  add_dependencies(mapclient_test mapclient_lookup mpi_programs)
  set_property(SOURCE package_test.cc PROPERTY COMPILE_DEFINITIONS
               LIBMAPCLIENT_DIR="${PROJECT_SOURCE_DIR}/libmapclient"
               CMAKE_COMMAND="${CMAKE_COMMAND}" INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
endif()
target_sources(mapclient_test PRIVATE settings_test.cc)
target_sources(mapclient_test PRIVATE scheduled_job_test.cc)
target_link_libraries(mapclient_test PRIVATE scheduled_job)
