add_library(mapclient SHARED src/find.cc src/hosts.cc src/paths.cc src/pick.cc src/places.cc src/snapshot.cc
                             src/subnets.cc src/watch.cc)
add_library(mapclient::mapclient ALIAS mapclient)
target_sources(mapclient PRIVATE src/own_devices.cc src/settings.cc)
target_link_libraries(mapclient PRIVATE mapped_file)
target_include_directories(mapclient PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/mapclient.map)
target_link_options(mapclient PRIVATE LINKER:--version-script=${version_script})
set_target_properties(mapclient PROPERTIES VERSION 1.1.0 SOVERSION 1 LINK_DEPENDS ${version_script})

# What mapperd and mapctl need of these is not exported, so they link them too.
mapperd_library(host_table SOURCES src/host_table.cc)
target_include_directories(host_table PUBLIC include)
mapperd_library(reach SOURCES src/choices.cc src/reach.cc src/reach_ip.cc src/user_settings.cc
                DEPS host_table)
mapperd_library(inquiry SOURCES src/inquiry.cc DEPS daemon_request reach)
target_sources(mapclient PRIVATE src/peers.cc)
target_link_libraries(mapclient PRIVATE inquiry)
install(FILES include/mapclient_peers.h TYPE INCLUDE COMPONENT mapclient)

add_executable(mapclient_lookup examples/lookup.c)
target_link_libraries(mapclient_lookup PRIVATE mapclient)
target_compile_options(mapclient_lookup PRIVATE -Wpedantic)
set_target_properties(mapclient_lookup PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

# The package files find the rest from their own place, so they hold under any prefix.
include(CMakePackageConfigHelpers)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(mapclient.pc.in mapclient.pc @ONLY)
write_basic_package_version_file(mapclient-config-version.cmake COMPATIBILITY AnyNewerVersion)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mapclient)
install(TARGETS mapclient EXPORT mapclient LIBRARY COMPONENT mapclient)
install(FILES include/mapclient.h TYPE INCLUDE COMPONENT mapclient)
install(FILES include/mapclient_settings.h TYPE INCLUDE COMPONENT mapclient)
install(FILES include/mapclient.h include/mapclient.hpp TYPE INCLUDE COMPONENT mapclient)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mapclient.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT mapclient)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mapclient-config-version.cmake
        DESTINATION ${package_dir} COMPONENT mapclient)
install(EXPORT mapclient NAMESPACE mapclient:: FILE mapclient-config.cmake
        DESTINATION ${package_dir} COMPONENT mapclient)

add_subdirectory(integrations/ibacm)
add_subdirectory(integrations/openmpi)
target_sources(mapclient PRIVATE src/module.cc src/remote.cc)
add_subdirectory(module)
mapperd_library(daemon_request SOURCES src/request.cc)  # mapctl has it too.
target_include_directories(daemon_request PUBLIC include)
target_sources(mapclient PRIVATE src/names.cc)
target_link_libraries(mapclient PRIVATE daemon_request)
install(FILES include/mapclient_names.h TYPE INCLUDE COMPONENT mapclient)
add_subdirectory(mpi)
mapclient_mpi_program(meet examples/meet.c)
mapclient_mpi_program(heat examples/heat.c)

add_subdirectory(integrations/scheduler)
add_subdirectory(integrations/gridengine)
add_subdirectory(integrations/slurm)
