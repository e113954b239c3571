mapperd_library(fabric SOURCES fabric.cc routes.cc paths.cc generate.cc
                       changes.cc remember.cc hosts.cc find.cc host_report.cc path_rules.cc reboots.cc
                       cabling.cc counterparts.cc labels.cc pruning.cc
                DEPS absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::statusor
                     absl::strings fmt::fmt)
add_subdirectory(text)
