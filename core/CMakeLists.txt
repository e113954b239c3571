foreach(folder util fabric formats routing verify doctor tree commit)
  add_subdirectory(${folder})
endforeach()
