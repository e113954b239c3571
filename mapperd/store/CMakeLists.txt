mapperd_library(codec SOURCES codec.cc column_codec.cc envelope.cc node_codec.cc record_codec.cc
                              report_codec.cc
                DEPS fabric map_proto PkgConfig::xxhash PkgConfig::zstd)
mapperd_library(store SOURCES database.cc sqlite_store.cc store_file.cc
                DEPS codec host SQLite::SQLite3)
