mapperd_library(fabric DEPS util absl::flat_hash_map absl::flat_hash_set absl::function_ref)
