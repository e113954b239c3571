mapperd_test(exports_test LABEL fabric SOURCES exports_test.cc DEPS sim)
add_dependencies(exports_test mapctl)

pkg_check_modules(jobs_openmpi IMPORTED_TARGET GLOBAL ompi-c)
pkg_check_modules(jobs_mpich IMPORTED_TARGET GLOBAL mpich)
if(NOT jobs_openmpi_FOUND OR NOT jobs_mpich_FOUND)
  message(STATUS "The tests of whole jobs are left out: they need Open MPI and MPICH")
  return()
endif()

add_executable(mapperd-rsh rsh_main.cc)
add_executable(ring-openmpi ring.c)
target_link_libraries(ring-openmpi PRIVATE PkgConfig::jobs_openmpi)
add_executable(ring-mpich ring.c)
target_link_libraries(ring-mpich PRIVATE PkgConfig::jobs_mpich)
set_target_properties(mapperd-rsh ring-openmpi ring-mpich
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

mapperd_library(test_job_site SOURCES grid_engine.cc job_site.cc slurm.cc DEPS sim)
target_compile_definitions(test_job_site PRIVATE MAPPERD_JOBS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(test_job_site mapperd-rsh ring-mpich ring-openmpi)
add_dependencies(test_job_site mpi_programs)

# Each topic adds its file with target_sources, and what that needs with add_dependencies.
mapperd_test(jobs_test LABEL fabric SOURCES job_site_test.cc DEPS test_job_site)
if(TARGET mca_rmaps_mapperd)
  target_sources(jobs_test PRIVATE launch_test.cc)
  target_link_libraries(jobs_test PRIVATE mapclient)
  add_dependencies(jobs_test mca_rmaps_mapperd)
endif()
target_sources(jobs_test PRIVATE prove_test.cc)
target_link_libraries(jobs_test PRIVATE protobuf::libprotobuf)
add_dependencies(jobs_test mapctl)

add_executable(survivor survivor.c)
target_link_libraries(survivor PRIVATE mapclient PkgConfig::ibmad PkgConfig::jobs_openmpi)
set_target_properties(survivor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_sources(jobs_test PRIVATE survivor_test.cc)
add_dependencies(jobs_test survivor)

if(TARGET mapperd-sge-starter AND TARGET mapperd-spank)
  target_sources(jobs_test PRIVATE schedulers_test.cc)
  set_source_files_properties(schedulers_test.cc PROPERTIES COMPILE_DEFINITIONS
    "MAPPERD_CMAKE=\"${CMAKE_COMMAND}\";MAPPERD_LIBDIR=\"${CMAKE_INSTALL_LIBDIR}\";MAPPERD_LIBEXECDIR=\"${CMAKE_INSTALL_LIBEXECDIR}\"")
  add_dependencies(jobs_test mapperd-sge-starter mapperd-spank)
endif()

mapclient_mpi_program(grower grower.c)
target_sources(jobs_test PRIVATE grow_test.cc)

if(TARGET mapclient-mpi)
  mapclient_mpi_program(meet-probe meet_probe.c)
  target_sources(jobs_test PRIVATE meet_test.cc ../unit/mapclient/map_file.cc)
  target_link_libraries(jobs_test PRIVATE mapfile)
  add_dependencies(jobs_test mapclient-grpc) # A test installs it.
  set_property(SOURCE meet_test.cc PROPERTY COMPILE_DEFINITIONS MPIEXEC="${MPIEXEC_EXECUTABLE}"
               MPICC="${MPI_C_COMPILER}" MEET_EXAMPLE="${PROJECT_SOURCE_DIR}/libmapclient/examples/meet.c"
               CMAKE_COMMAND="${CMAKE_COMMAND}" INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
endif()
