add_custom_target(generated_headers) # All that clang-tidy needs to be built.

# mapperd_proto(NAME FILE [GRPC] [FROM folder] [DEPS target...])
# A library of the code generated from FILE, a path below the project's root or below FROM. For
# proto/x.proto, include "proto/x.pb.h", and with GRPC also "proto/x.grpc.pb.h". DEPS are the
# libraries of the files that FILE imports.
function(mapperd_proto name file)
  cmake_parse_arguments(ARG "GRPC" "FROM" "DEPS" ${ARGN})
  if(NOT ARG_FROM)
    set(ARG_FROM ${PROJECT_SOURCE_DIR})
  endif()
  cmake_path(REMOVE_EXTENSION file OUTPUT_VARIABLE stem)
  set(root ${PROJECT_BINARY_DIR}/generated)
  set(outputs ${root}/${stem}.pb.cc ${root}/${stem}.pb.h)
  set(options --cpp_out=${root})
  if(ARG_GRPC)
    list(APPEND outputs ${root}/${stem}.grpc.pb.cc ${root}/${stem}.grpc.pb.h)
    list(APPEND options --grpc_out=${root}
         --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    list(APPEND ARG_DEPS gRPC::grpc++)
  endif()
  file(MAKE_DIRECTORY ${root})
  file(GLOB importable ${ARG_FROM}/proto/*.proto)
  add_custom_command(OUTPUT ${outputs} DEPENDS ${ARG_FROM}/${file} ${importable} VERBATIM
                     COMMAND protobuf::protoc -I${ARG_FROM} ${options} ${ARG_FROM}/${file})
  mapperd_library(${name} SOURCES ${outputs} DEPS protobuf::libprotobuf ${ARG_DEPS})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  add_custom_target(${name}_headers DEPENDS ${outputs})
  add_dependencies(${name} ${name}_headers)
  add_dependencies(generated_headers ${name}_headers)
  target_include_directories(${name} SYSTEM PUBLIC ${root})
  target_compile_options(${name} PRIVATE -O1)
endfunction()

mapperd_proto(map_proto proto/map.proto)
mapperd_proto(api_proto proto/api.proto GRPC DEPS map_proto)
mapperd_proto(opensm_proto proto/opensm.proto DEPS map_proto)
mapperd_proto(etcd_proto proto/etcd.proto)
mapperd_proto(tree_proto proto/tree.proto DEPS api_proto)
mapperd_proto(files_proto proto/files.proto)

# gRPC's standard services. On Debian, the package grpc-proto has their definitions.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)
mapperd_proto(health_proto grpc/health/v1/health.proto FROM ${GRPC_PROTO_DIR})
mapperd_proto(reflection_proto grpc/reflection/v1alpha/reflection.proto FROM ${GRPC_PROTO_DIR})
