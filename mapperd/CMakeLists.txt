foreach(folder fabric routing verify agreement host trust discovery store edition install opensm
               cluster coordinator service exchange)
  add_subdirectory(${folder})
endforeach()

add_executable(mapperd main.cc daemon.cc)
target_compile_definitions(mapperd PRIVATE MAPPERD_VERSION="${PROJECT_VERSION}")
target_link_libraries(mapperd PRIVATE cluster consensus coordinator exchange inventory metrics CLI11::CLI11)
install(TARGETS mapperd RUNTIME DESTINATION ${CMAKE_INSTALL_SBINDIR})
