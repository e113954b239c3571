# Built against Open MPI 4.1's internal headers, which Debian ships and its configure installs
# under --with-devel-headers. Version 5 has no ORTE.
pkg_check_modules(orte QUIET IMPORTED_TARGET orte>=4.1 orte<4.2)
find_path(ORTE_INCLUDE_DIR orte/mca/rmaps/base/base.h HINTS ${orte_INCLUDE_DIRS} PATH_SUFFIXES openmpi)
find_library(OPAL_LIBRARY open-pal HINTS ${orte_LIBRARY_DIRS})
if(NOT orte_FOUND OR NOT ORTE_INCLUDE_DIR OR NOT OPAL_LIBRARY)
  message(STATUS "No internal headers of Open MPI 4.1: its rmaps component is left out")
  return()
endif()

add_library(mca_rmaps_mapperd MODULE component.c environment.c order.c)
target_include_directories(mca_rmaps_mapperd SYSTEM PRIVATE ${ORTE_INCLUDE_DIR})
target_link_libraries(mca_rmaps_mapperd PRIVATE mapclient PkgConfig::orte ${OPAL_LIBRARY})
# The absolute path is needed if the component is loaded through a symlink in Open MPI's own folder.
set_target_properties(mca_rmaps_mapperd PROPERTIES PREFIX ""
                      INSTALL_RPATH "$ORIGIN/../..;${CMAKE_INSTALL_FULL_LIBDIR}"
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/mapperd/openmpi)
install(TARGETS mca_rmaps_mapperd
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/mapperd/openmpi COMPONENT mapperd-openmpi)
