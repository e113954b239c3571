foreach(folder status inventory discovery store election opensm install monitor handover agent
               coordinator peers requests api)
  add_subdirectory(${folder})
endforeach()

add_executable(mapperd main.cc daemon.cc)
target_compile_definitions(mapperd PRIVATE MAPPERD_VERSION="${PROJECT_VERSION}")
target_link_libraries(mapperd PRIVATE api election peers requests CLI11::CLI11)
mapperd_use_precompiled(mapperd)
install(TARGETS mapperd RUNTIME DESTINATION ${CMAKE_INSTALL_SBINDIR})
