foreach(folder util fabric formats routing verify handover doctor tree commit)
  add_subdirectory(${folder})
endforeach()
