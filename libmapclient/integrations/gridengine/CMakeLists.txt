option(MAPPERD_GRIDENGINE "Build the starter_method for Grid Engine" ON)
if(NOT MAPPERD_GRIDENGINE)
  return()
endif()

add_executable(mapperd-sge-starter main.cc)
target_link_libraries(mapperd-sge-starter PRIVATE scheduled_job)

# It runs in the job's environment, where LD_LIBRARY_PATH often names another compiler's C++ runtime.
# So it uses DT_RPATH, which, unlike DT_RUNPATH, is searched before LD_LIBRARY_PATH.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
                OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${runtime} runtime)
cmake_path(GET runtime PARENT_PATH runtime_dir)
target_link_options(mapperd-sge-starter PRIVATE LINKER:--disable-new-dtags)
file(RELATIVE_PATH lib_from_starter ${CMAKE_INSTALL_FULL_LIBEXECDIR}/mapperd
     ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(mapperd-sge-starter PROPERTIES
                      BUILD_RPATH "$<TARGET_FILE_DIR:mapclient>;${runtime_dir}"
                      INSTALL_RPATH "$ORIGIN/${lib_from_starter};${runtime_dir}"
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/mapperd)
install(TARGETS mapperd-sge-starter RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/mapperd
        COMPONENT mapperd-gridengine)
