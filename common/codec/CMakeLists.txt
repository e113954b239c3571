mapperd_library(codec DEPS fabric map_proto PkgConfig::xxhash PkgConfig::zstd)
