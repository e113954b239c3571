foreach(folder fabric routing verify host discovery store install opensm service)
  add_subdirectory(${folder})
endforeach()
