foreach(folder util fabric formats routing verify handover doctor tree commit install)
  add_subdirectory(${folder})
endforeach()
