mapperd_test(systemd_test LABEL fabric SOURCES guest.cc systemd_test.cc
             DEPS store sim)
target_compile_definitions(systemd_test PRIVATE MAPPERD_CPACK="${CMAKE_CPACK_COMMAND}"
                           MAPPERD_VM_IMAGE="${CMAKE_CURRENT_SOURCE_DIR}/image.sh")
add_dependencies(systemd_test mapclient_lookup mapctl mapperd)

add_executable(rdma_send rdma_send.c)
target_link_libraries(rdma_send PRIVATE PkgConfig::ibverbs)
set_target_properties(rdma_send PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_dependencies(systemd_test rdma_send)
