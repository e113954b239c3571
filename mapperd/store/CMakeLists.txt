mapperd_library(rules_codec SOURCES rules_codec.cc DEPS fabric map_proto)
mapperd_library(codec SOURCES codec.cc column_codec.cc envelope.cc node_codec.cc record_codec.cc
                              report_codec.cc
                DEPS fabric map_proto rules_codec PkgConfig::xxhash PkgConfig::zstd)
mapperd_library(store SOURCES database.cc history.cc sqlite_store.cc store_file.cc
                DEPS codec host SQLite::SQLite3)
mapperd_library(consensus SOURCES consensus.cc election.cc etcd_client.cc etcd_keys.cc
                                  etcd_store.cc etcd_tables.cc move.cc
                DEPS etcd_proto store trust absl::random_random gRPC::grpc++)
