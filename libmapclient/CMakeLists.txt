# A library of its own, so that the tests can reach what libmapclient.so does not export.
mapperd_library(reach SOURCES src/choices.cc src/reach.cc src/reach_ip.cc DEPS common_requests)
target_include_directories(reach PUBLIC include)

add_library(mapclient SHARED
            src/find.cc src/hosts.cc src/module.cc src/names.cc src/own_devices.cc src/paths.cc
            src/peers.cc src/pick.cc src/settings.cc src/snapshot.cc src/watch.cc)
mapperd_use_precompiled(mapclient)
add_library(mapclient::mapclient ALIAS mapclient)
target_link_libraries(mapclient PRIVATE common_requests mapfile_reader reach)
target_include_directories(mapclient PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/mapclient.map)
target_link_options(mapclient PRIVATE LINKER:--version-script=${version_script})
set_target_properties(mapclient PROPERTIES VERSION 1.2.0 SOVERSION 1 LINK_DEPENDS ${version_script})

# The files for pkg-config and CMake find the rest from their own place, so any prefix will do.
include(CMakePackageConfigHelpers)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(mapclient.pc.in mapclient.pc @ONLY)
write_basic_package_version_file(mapclient-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mapclient)
install(TARGETS mapclient EXPORT mapclient
        LIBRARY COMPONENT libmapclient1 NAMELINK_COMPONENT libmapclient-dev)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT libmapclient-dev)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libmapclient-dev
        COMPONENT libmapclient-dev)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mapclient.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT libmapclient-dev)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mapclient-config-version.cmake
        DESTINATION ${package_dir} COMPONENT libmapclient-dev)
install(EXPORT mapclient NAMESPACE mapclient:: FILE mapclient-config.cmake
        DESTINATION ${package_dir} COMPONENT libmapclient-dev)
mapperd_component_group(mapclient libmapclient1 libmapclient-dev libmapclient-grpc)

add_subdirectory(module)
add_subdirectory(mpi)
foreach(folder ibacm openmpi scheduler gridengine slurm)
  add_subdirectory(integrations/${folder})
endforeach()

add_executable(mapclient_lookup examples/lookup.c)
target_link_libraries(mapclient_lookup PRIVATE mapclient)
target_compile_options(mapclient_lookup PRIVATE -Wpedantic)
set_target_properties(mapclient_lookup PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
mapclient_mpi_program(heat examples/heat.c)
mapclient_mpi_program(meet examples/meet.c)
