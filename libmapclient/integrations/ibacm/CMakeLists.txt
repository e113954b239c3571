# Built if ibacm's headers are found. tools/dev unpacks its package into build/ibacm.
find_path(IBACM_INCLUDE_DIR infiniband/acm_prov.h HINTS ${PROJECT_SOURCE_DIR}/build/ibacm/usr/include)
if(NOT IBACM_INCLUDE_DIR)
  message(STATUS "No infiniband/acm_prov.h: the ibacm provider is left out")
  return()
endif()

add_library(mapperd-acm MODULE local_map.cc provider.cc resolver.cc)
target_include_directories(mapperd-acm SYSTEM PRIVATE ${IBACM_INCLUDE_DIR})
target_link_libraries(mapperd-acm PRIVATE mapclient PkgConfig::ibverbs)
# A folder of its own, since ibacm loads every library in it.
set_target_properties(mapperd-acm PROPERTIES INSTALL_RPATH "$ORIGIN/.."
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ibacm)
install(TARGETS mapperd-acm LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ibacm COMPONENT mapperd-ibacm)
