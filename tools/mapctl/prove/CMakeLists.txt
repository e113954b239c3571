mapperd_library(prove SOURCES evidence.cc proof.cc socket_tracker.cc target.cc DEPS fabric)

add_library(mapctl-prove MODULE preload.c)
target_compile_definitions(mapctl-prove PRIVATE _GNU_SOURCE)
# It goes into other people's programs, which have no sanitizer's runtime.
target_compile_options(mapctl-prove PRIVATE -fno-sanitize=all)
target_link_options(mapctl-prove PRIVATE -fno-sanitize=all)
target_link_libraries(mapctl-prove PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS mapctl-prove LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mapperd)

target_sources(mapctl PRIVATE command.cc exec.cc interfaces.cc job_monitor.cc netlink.cc
                              processes.cc show.cc sockets.cc)
target_link_libraries(mapctl PRIVATE base mapclient prove PkgConfig::nl_route)
add_dependencies(mapctl mapctl-prove)
target_compile_definitions(mapctl PRIVATE MAPCTL_LIB_FROM_BIN="${lib_from_bin}"
                                          MAPCTL_PRELOAD="libmapctl-prove.so")
# It needs linux/tcp.h, which clashes with the netinet/tcp.h that libnl includes.
set_property(SOURCE sockets.cc TARGET_DIRECTORY mapctl PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
