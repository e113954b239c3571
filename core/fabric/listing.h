// Lists in messages.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd {

// "a, b, c and 4 more".
inline std::string ListSome(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 3);
  std::string list;
  for (std::size_t i = 0; i < shown; ++i) list += (i == 0 ? "" : ", ") + names[i];
  if (shown < names.size()) list += " and " + std::to_string(names.size() - shown) + " more";
  return list;
}

// Lists the display names of `nodes` in the same form.
inline std::string ListSome(const Fabric& fabric, std::span<const Guid> nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const Guid node : nodes) names.push_back(DisplayName(fabric, node));
  return ListSome(names);
}

}  // namespace mapperd
