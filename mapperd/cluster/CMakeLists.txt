mapperd_library(links SOURCES links.cc links_gate.cc links_setup.cc
                DEPS trust absl::synchronization gRPC::grpc++)
