cmake_minimum_required(VERSION 3.25)
project(mapperd VERSION 0.1.0 LANGUAGES C CXX)

option(MAPPERD_SANITIZE "Build with ASan and UBSan" OFF)

include(CTest)
include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(proto)
add_subdirectory(mapperd)
add_subdirectory(libmapclient)
add_subdirectory(tools/mapctl)
if(BUILD_TESTING)
  add_subdirectory(tests)
  add_subdirectory(tools/bench)
  add_subdirectory(tools/demo)
endif()
