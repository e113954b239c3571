# mapperd_proto(NAME FILE [GRPC] [DEPS target...])
# A library of the code generated from proto/FILE. For x.proto, include "proto/x.pb.h", and with
# GRPC "proto/x.grpc.pb.h". DEPS are the libraries of the files that it imports ("proto/y.proto").
function(mapperd_proto name file)
  cmake_parse_arguments(ARG "GRPC" "" "DEPS" ${ARGN})
  cmake_path(GET file STEM stem)
  set(root ${PROJECT_BINARY_DIR}/generated)
  set(outputs ${root}/proto/${stem}.pb.cc ${root}/proto/${stem}.pb.h)
  set(options --cpp_out=${root})
  if(ARG_GRPC)
    list(APPEND outputs ${root}/proto/${stem}.grpc.pb.cc ${root}/proto/${stem}.grpc.pb.h)
    list(APPEND options --grpc_out=${root}
         --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    list(APPEND ARG_DEPS gRPC::grpc++)
  endif()
  file(MAKE_DIRECTORY ${root})
  file(GLOB importable ${PROJECT_SOURCE_DIR}/proto/*.proto)
  add_custom_command(OUTPUT ${outputs} DEPENDS ${file} ${importable} VERBATIM
                     COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} ${options}
                             ${PROJECT_SOURCE_DIR}/proto/${file})
  mapperd_library(${name} SOURCES ${outputs} DEPS protobuf::libprotobuf ${ARG_DEPS})
  target_include_directories(${name} SYSTEM PUBLIC ${root})
  target_compile_options(${name} PRIVATE ${MAPPERD_TEST_OPTIMIZATION})
endfunction()

mapperd_proto(map_proto map.proto)
mapperd_proto(api_proto api.proto GRPC DEPS map_proto)
mapperd_proto(opensm_proto opensm.proto DEPS map_proto)
mapperd_proto(health_proto health.proto)
mapperd_proto(reflection_proto reflection.proto)
mapperd_proto(etcd_proto etcd.proto)
mapperd_proto(tree_proto tree.proto DEPS api_proto)
mapperd_proto(files_proto files.proto)
