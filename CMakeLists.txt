cmake_minimum_required(VERSION 3.25)
project(mapperd VERSION 0.2.0 LANGUAGES C CXX)

set(MAPPERD_SANITIZE "" CACHE STRING "The value for -fsanitize=, such as address,undefined or thread")

option(CMAKE_UNITY_BUILD "Compile the sources of each target as one, which is much faster" ON)

include(CTest)
include(cmake/Dependencies.cmake)
include(cmake/Install.cmake)
include(cmake/Targets.cmake)

add_subdirectory(proto)
add_subdirectory(core)
add_subdirectory(common)
add_subdirectory(mapperd)
add_subdirectory(libmapclient)
add_subdirectory(tools/mapctl)
add_subdirectory(deploy)

# `all` is the product. The targets mapperd-demo, benchmarks and tests are built when asked for.
add_subdirectory(tools/sim EXCLUDE_FROM_ALL)
add_subdirectory(tools/demo EXCLUDE_FROM_ALL)
add_subdirectory(tools/bench EXCLUDE_FROM_ALL)
if(BUILD_TESTING)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
