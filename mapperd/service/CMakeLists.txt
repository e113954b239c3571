mapperd_library(service
                SOURCES client.cc endpoint.cc introspection.cc messages.cc server.cc throttle.cc
                DEPS api_proto codec host serving absl::synchronization)
target_link_libraries(service PRIVATE health_proto reflection_proto)
mapperd_library(metrics SOURCES metrics.cc DEPS board prometheus-cpp::pull)
mapperd_library(map_source SOURCES map_source.cc DEPS edition files_proto)
