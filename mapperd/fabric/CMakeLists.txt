mapperd_library(fabric SOURCES fabric.cc routes.cc paths.cc generate.cc
                DEPS absl::flat_hash_map absl::flat_hash_set absl::statusor absl::strings fmt::fmt)
add_subdirectory(text)
