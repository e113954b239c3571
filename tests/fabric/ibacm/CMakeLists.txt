find_program(IBACM_PROGRAM ibacm HINTS ${IBACM_INCLUDE_DIR}/../sbin)
find_program(IB_ACME_PROGRAM ib_acme HINTS ${IBACM_INCLUDE_DIR}/../bin)
pkg_check_modules(rdmacm QUIET IMPORTED_TARGET librdmacm)
if(NOT (TARGET mapperd-acm AND IBACM_PROGRAM AND IB_ACME_PROGRAM AND rdmacm_FOUND))
  add_test(NAME IbacmTest COMMAND echo "ibacm_test.cc:1: Skipped\nneeds ibacm and librdmacm-dev")
  set_tests_properties(IbacmTest PROPERTIES LABELS fabric SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

add_library(ibacm-stand-in MODULE stand_in.cc)
target_link_libraries(ibacm-stand-in PRIVATE PkgConfig::ibumad)
add_executable(ibacm-rdma-cm rdma_cm_main.cc)
target_link_libraries(ibacm-rdma-cm PRIVATE PkgConfig::rdmacm)
set_target_properties(ibacm-stand-in ibacm-rdma-cm PROPERTIES CXX_VISIBILITY_PRESET default
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

mapperd_test(ibacm_test LABEL fabric
             SOURCES ../ibacm_test.cc ../../unit/mapclient/map_file.cc ibacm.cc
             DEPS mapfile sim)
target_include_directories(ibacm_test SYSTEM PRIVATE ${IBACM_INCLUDE_DIR})
set_property(SOURCE ibacm.cc PROPERTY COMPILE_DEFINITIONS IBACM_PROGRAM="${IBACM_PROGRAM}"
                                                          IB_ACME_PROGRAM="${IB_ACME_PROGRAM}")
add_dependencies(ibacm_test ibacm-rdma-cm ibacm-stand-in mapperd-acm)
