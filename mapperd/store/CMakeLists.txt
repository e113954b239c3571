mapperd_library(codec SOURCES codec.cc column_codec.cc envelope.cc node_codec.cc record_codec.cc
                DEPS fabric map_proto PkgConfig::xxhash PkgConfig::zstd)
