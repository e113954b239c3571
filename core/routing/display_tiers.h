// The tiers of a fat tree as people and schedulers count them, for drawings and exports.
#pragma once

#include <vector>

#include "core/routing/graph.h"

namespace mapperd::routing {

// Like Tiers(), but corrected for branches that have no hosts, such as a pod that is switched off.
// Tiers() counts from the hosts, so it puts such a branch upside down above the cores. Here the
// branch hangs below the cores. Empty if the fabric is not a fat tree.
std::vector<int> DisplayTiers(const Graph& graph);

}  // namespace mapperd::routing
