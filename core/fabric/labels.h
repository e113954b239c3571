// Short names for nodes, for messages and drawings that name many of them.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// The NAME in "MF0;NAME:MQM8700/U1", which is how a managed switch describes itself. Empty for any
// other description.
std::string ManagedName(const std::string& description);

// What the site calls a switch: its mapped name, its managed name, or a one-word description. Empty
// for a factory string. It may hold any bytes, and need not be unique.
std::string GivenName(const Node& a_switch);

// A printable label for every node: "leaf07", "node7 mlx5_0". The GUID is added to labels that
// would be equal, and to adapters that name no host, so that each label identifies one node.
absl::flat_hash_map<Guid, std::string> LabelsOf(const Fabric& fabric);

}  // namespace mapperd
