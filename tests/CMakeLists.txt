add_custom_target(unit_tests)
add_custom_target(fabric_tests)
add_custom_target(threaded_tests)
add_custom_target(tests DEPENDS unit_tests fabric_tests)

add_subdirectory(support)
foreach(folder fabric routing verify doctor commit simulation storm base config codec mapfile trust rpc status
               inventory discovery store opensm install agent coordinator api requests peers mapclient mapctl draw
               export handover model)
  add_subdirectory(unit/${folder})
endforeach()
foreach(folder fabric released cluster peers jobs remote vm packages fuzz soak tools)
  add_subdirectory(${folder})
endforeach()
