option(MAPPERD_FUZZ "Link the fuzz targets with libFuzzer, as tests/fuzz/run does" OFF)

mapperd_library(fuzz_support SOURCES fuzz.cc DEPS formats)
mapperd_library(fuzz_exercise SOURCES exercise.cc DEPS fuzz_support verify)

# fuzz_target(NAME VARIABLE SOURCES file... DEPS target...)
function(fuzz_target name variable)
  mapperd_library(${name}_target ${ARGN})
  # Every build compiles the entry, so that clang-tidy sees it.
  add_library(${name}_entry OBJECT entry.cc)
  target_compile_definitions(${name}_entry PRIVATE FUZZ_TARGET=${variable})
  target_link_libraries(${name}_entry PUBLIC ${name}_target)
  if(MAPPERD_FUZZ)
    add_executable(fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE ${name}_entry)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()
fuzz_target(dumps kDumps SOURCES dumps.cc DEPS fuzz_exercise routing)
fuzz_target(host_lists kHostLists SOURCES host_lists.cc DEPS fuzz_support)
fuzz_target(map_files kMapFiles SOURCES map_files.cc node_files.cc
            DEPS mapfile fuzz_exercise mapclient sim)

mapperd_test(fuzz_test LABEL unit SOURCES replay_test.cc
             DEPS dumps_target host_lists_target map_files_target)
target_compile_definitions(fuzz_test PRIVATE FOUND_DIR="${CMAKE_CURRENT_SOURCE_DIR}/found")
