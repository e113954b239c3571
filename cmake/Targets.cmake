# Compiler settings, and the two kinds of target that most folders declare.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# Line tables are enough for a backtrace, and full debug information doubles the build time.
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0) # The whole target, so that a new file moves no boundary.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# GCC 12 reports -Wrestrict inside std::string's own operator+ (GCC bug 105329). In a unity build it
# takes each source for a header, and so reports -Wsubobject-linkage for file-local types.
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
# Programs get the flags of libraries too, since a precompiled header needs equal flags everywhere.
add_compile_options(-fPIC -pthread)
add_compile_definitions(FMT_SHARED)
add_link_options(LINKER:--as-needed)
if(MAPPERD_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O1 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=${MAPPERD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${MAPPERD_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

# Some targets are always optimized, and GCC refuses them a precompiled header that is not.
if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# mapperd_precompiled(NAME HEADER...)
function(mapperd_precompiled name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
endfunction()
mapperd_precompiled(precompiled)
mapperd_precompiled(precompiled_tests <gmock/gmock.h>)
target_compile_definitions(precompiled_tests PRIVATE GTEST_HAS_PTHREAD=1)
target_compile_options(precompiled_tests PRIVATE -O0)

# mapperd_use_precompiled(TARGET...)
function(mapperd_use_precompiled)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM precompiled)
  endforeach()
endfunction()

# Sets `variable` to the C++ sources of this folder, unless it names some already.
macro(mapperd_default_sources variable)
  if(NOT ${variable})
    file(GLOB ${variable} CONFIGURE_DEPENDS *.cc)
  endif()
endmacro()

# mapperd_library(NAME [SOURCES file...] [DEPS target...])
function(mapperd_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  mapperd_default_sources(ARG_SOURCES)
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_DEPS})
  mapperd_use_precompiled(${name})
endfunction()

# For a target whose sources hold tests. Optimizing GoogleTest's macros takes far longer than running
# them. A test with heavy loops of its own overrides this with mapperd_optimize_test.
function(mapperd_test_settings name)
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} REUSE_FROM precompiled_tests)
endfunction()
function(mapperd_optimize_test name)
  target_compile_options(${name} PRIVATE -O1)
  target_precompile_headers(${name} REUSE_FROM precompiled)
endfunction()

# mapperd_test(NAME LABEL unit|fabric [THREADED] [FILTER gtest_filter] [SOURCES file...] [DEPS target...])
# `tools/dev tsan` runs the THREADED ones. They must not run gRPC, since TSan cannot see the
# synchronization inside Debian's build of it.
function(mapperd_test name)
  cmake_parse_arguments(ARG "THREADED" "LABEL;FILTER" "SOURCES;DEPS" ${ARGN})
  mapperd_default_sources(ARG_SOURCES)
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_DEPS} GTest::gmock GTest::gtest_main)
  mapperd_test_settings(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  if(ARG_THREADED AND MAPPERD_SANITIZE STREQUAL "thread")
    set(ARG_LABEL threaded)
  endif()
  add_dependencies(${ARG_LABEL}_tests ${name})
  # Under `ctest -j` a fabric test counts as two cores, so that probes do not time out.
  set(cores 1)
  if(ARG_LABEL STREQUAL "fabric")
    set(cores 2)
    add_dependencies(${name} site_programs)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       TEST_FILTER "${ARG_FILTER}"
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600 PROCESSORS ${cores})
endfunction()
