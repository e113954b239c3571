mapperd_library(discovery DEPS config absl::node_hash_map PkgConfig::ibmad PkgConfig::ibumad)
