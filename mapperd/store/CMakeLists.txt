mapperd_library(store DEPS codec etcd_proto trust absl::random_random gRPC::grpc++ SQLite::SQLite3)
