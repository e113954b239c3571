add_custom_target(unit_tests)
add_custom_target(fabric_tests)

add_subdirectory(support)
add_subdirectory(unit/trust)
foreach(folder fabric routing verify host discovery store opensm service mapclient mapctl)
  add_subdirectory(unit/${folder})
endforeach()
add_subdirectory(fabric)
