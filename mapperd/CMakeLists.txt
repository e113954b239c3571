foreach(folder status inventory discovery store election opensm install monitor agent coordinator
               api requests peers)
  add_subdirectory(${folder})
endforeach()

add_executable(mapperd main.cc daemon.cc)
target_compile_definitions(mapperd PRIVATE MAPPERD_VERSION="${PROJECT_VERSION}")
target_link_libraries(mapperd PRIVATE api election peers requests CLI11::CLI11)
mapperd_use_precompiled(mapperd)
file(RELATIVE_PATH lib_from_sbin ${CMAKE_INSTALL_FULL_SBINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(mapperd PROPERTIES INSTALL_RPATH $ORIGIN/${lib_from_sbin})
install(TARGETS mapperd RUNTIME DESTINATION ${CMAKE_INSTALL_SBINDIR})
