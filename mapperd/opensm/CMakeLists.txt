add_subdirectory(protocol)
add_subdirectory(logic)

# A plug-in loads only into the OpenSM version whose headers it was built with. That program
# supplies the osm_* and cl_* symbols.
find_path(OPENSM_INCLUDE_DIR opensm/osm_opensm.h PATH_SUFFIXES infiniband REQUIRED)
mapperd_default_sources(plugin_sources)
add_library(mapperd-opensm MODULE ${plugin_sources})
target_include_directories(mapperd-opensm SYSTEM PRIVATE ${OPENSM_INCLUDE_DIR})
target_link_libraries(mapperd-opensm PRIVATE handover opensm_logic ${CMAKE_DL_LIBS})
mapperd_use_precompiled(mapperd-opensm)
target_link_options(mapperd-opensm PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS mapperd-opensm LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mapperd-opensm)
