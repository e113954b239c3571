mapperd_test(pieces_test LABEL unit SOURCES pieces_test.cc
             DEPS map_assembler agent sim)

# Whatever loads the module is no unit test: its private gRPC is built without the
# sanitizers, and never shut down.
add_executable(mapclient-guest guest.cc)
target_link_libraries(mapclient-guest PRIVATE mapclient gRPC::grpc protobuf::libprotobuf)
set_target_properties(mapclient-guest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
mapperd_test(remote_test LABEL fabric SOURCES daemons_test.cc wire_test.cc
             DEPS rpc agent sim)
add_dependencies(remote_test mapclient-grpc mapclient-guest)
set_property(SOURCE daemons_test.cc PROPERTY COMPILE_DEFINITIONS
             PROJECT_DIR="${PROJECT_SOURCE_DIR}" CMAKE_COMMAND="${CMAKE_COMMAND}"
             INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
