// Reads the node-name map, which holds a site's own names for its nodes, and applies it to a
// fabric.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"

namespace mapperd {

inline constexpr std::size_t kMaxNameMapBytes = std::size_t{32} << 20;

using NameMap = absl::flat_hash_map<Guid, std::string>;

// Reads OpenSM's node-name map, whose lines are `0xGUID "name"`, and lines of `H-GUID name`. As in
// OpenSM, the first name for a GUID counts. An error reads "NAME:LINE: cause".
absl::StatusOr<NameMap> ParseNameMap(std::string_view name, std::string_view text);

// Sets the mapped name of each node that `names` lists, by its node GUID or else by a port GUID.
// Other nodes keep their mapped names.
Fabric WithNames(const Fabric& fabric, const NameMap& names);

}  // namespace mapperd
