mapperd_library(service
                SOURCES client.cc endpoint.cc listener.cc messages.cc server.cc worker.cc
                DEPS api_proto codec host absl::synchronization gRPC::grpc++_reflection)
mapperd_library(activator SOURCES activator.cc DEPS board map_file service store verify)
