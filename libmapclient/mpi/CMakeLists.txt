# libmapclient-mpi is built for the MPI that CMake finds; -DMPI_C_COMPILER=PATH chooses another.
# The tests have a second copy, for the MPICH 5 that tools/dev links as build/conda/mpich.
set(sources errors.cc locality.cc names.cc
            grow/channel.cc grow/collective.cc grow/grow.cc grow/grow_request.cc
            grow/host_list_source.cc grow/placement.cc grow/rendezvous.cc grow/scheduler.cc
            grow/shell.cc grow/slurm.cc)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/mapclient-mpi.map)

function(add_mpi_library name mpi)
  add_library(${name} SHARED ${sources})
  mapperd_use_precompiled(${name})
  target_link_libraries(${name} PUBLIC mapclient ${mpi})
  target_include_directories(${name} PUBLIC include)
  target_compile_definitions(${name} PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  target_link_options(${name} PRIVATE LINKER:--version-script=${version_script} LINKER:-z,defs)
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)  # A companion's thread outlasts dlclose.
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${version_script})
endfunction()

# mapclient_mpi_program(NAME FILE...)
# Builds a C program as examples/NAME for the site's MPI, and as test-bin/NAME-mpich5. The target
# mpi_programs stands for all of them.
add_custom_target(mpi_programs)
function(mapclient_mpi_program name)
  set(programs ${name} ${name}-mpich5)
  set(libraries mapclient-mpi mapclient-mpich5)
  set(folders examples test-bin)
  foreach(program library folder IN ZIP_LISTS programs libraries folders)
    if(TARGET ${library})
      add_executable(${program} ${ARGN})
      target_link_libraries(${program} PRIVATE ${library} m)
      set_target_properties(${program} PROPERTIES C_STANDARD 99
                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
      add_dependencies(mpi_programs ${program})
    endif()
  endforeach()
endfunction()

set(mpich5 ${PROJECT_BINARY_DIR}/conda/mpich)
if(BUILD_TESTING AND EXISTS ${mpich5}/lib/libmpi.so)
  add_library(mpich5 SHARED IMPORTED GLOBAL)
  # It brings its own libraries, which may need a newer C++ runtime than the linker finds.
  set_target_properties(mpich5 PROPERTIES IMPORTED_LOCATION ${mpich5}/lib/libmpi.so
                        INTERFACE_INCLUDE_DIRECTORIES ${mpich5}/include
                        INTERFACE_LINK_OPTIONS LINKER:--allow-shlib-undefined)
  add_mpi_library(mapclient-mpich5 mpich5)
  set_target_properties(mapclient-mpich5 PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/test-bin/mpiexec.mpich5 CONTENT "#!/bin/sh
export MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp
exec '${mpich5}/bin/mpiexec' \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()

find_package(MPI QUIET COMPONENTS C GLOBAL)
if(NOT MPI_C_FOUND)
  message(STATUS "No MPI: libmapclient-mpi is left out")
  return()
endif()
add_mpi_library(mapclient-mpi MPI::MPI_C)
set_target_properties(mapclient-mpi PROPERTIES VERSION 1.0.0 SOVERSION 1 INSTALL_RPATH "$ORIGIN"
                      INSTALL_RPATH_USE_LINK_PATH ON)
configure_file(mapclient-mpi.pc.in mapclient-mpi.pc @ONLY)
install(TARGETS mapclient-mpi
        LIBRARY COMPONENT libmapclient-mpi1 NAMELINK_COMPONENT libmapclient-mpi-dev)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT libmapclient-mpi-dev)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mapclient-mpi.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT libmapclient-mpi-dev)
mapperd_component_group(mapclient-mpi libmapclient-mpi1 libmapclient-mpi-dev)
