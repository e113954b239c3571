// Finds what a drain would disconnect, so that such a drain can be refused.
#pragma once

#include "core/fabric/map.h"

namespace mapperd {

// Returns the present switches and host adapters that `policy` would cut off. A node is cut off if
// good links connect it to the largest part of the fabric under the map's policy, but not under
// `policy`. Nodes that are themselves drained are not listed. Pure.
std::vector<Guid> CutOffBy(const Map& map, const Policy& policy);

}  // namespace mapperd
