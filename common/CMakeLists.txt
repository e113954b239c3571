foreach(folder base config codec mapfile requests trust rpc)
  add_subdirectory(${folder})
endforeach()
