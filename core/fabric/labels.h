// Short names for nodes and short lists, for messages and drawings that name many of them.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "core/fabric/fabric.h"
#include "fmt/core.h"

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

// "a, b, c and 4 more".
inline std::string ListSome(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 3);
  const std::string list = absl::StrJoin(names.first(shown), ", ");
  return shown == names.size() ? list : fmt::format("{} and {} more", list, names.size() - shown);
}

// The same, with the nodes' display names.
inline std::string ListSome(const Fabric& fabric, std::span<const Guid> nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const Guid node : nodes) names.push_back(DisplayName(fabric, node));
  return ListSome(names);
}

}  // namespace mapperd
