// Short names for nodes, in lines and pictures that name many.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// The NAME in "MF0;NAME:MQM8700/U1", which is how a managed switch describes itself, or nothing.
std::string ManagedName(const std::string& description);

// What the site calls a switch: its mapped name, its managed name, or a description of one word.
// Empty for a factory string. Any bytes, and not always unique.
std::string GivenName(const Node& a_switch);

// A printable label for every node: "leaf07", "node7 mlx5_0". Those that would be equal, and
// adapters that name no host, have their GUIDs added, so that each tells which node to walk to.
absl::flat_hash_map<Guid, std::string> LabelsOf(const Fabric& fabric);

}  // namespace mapperd
