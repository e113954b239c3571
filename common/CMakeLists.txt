foreach(folder base config codec mapfile trust rpc)
  add_subdirectory(${folder})
endforeach()
