// The tiers of a tree as people and schedulers count them.
#pragma once

#include <vector>

#include "core/routing/graph.h"

namespace mapperd::routing {

// Tiers() counts from the hosts, so a branch that has none, such as a pod that is switched off,
// stands on its head above the cores. Here it hangs below them. Empty if the fabric is no tree.
std::vector<int> ShownTiers(const Graph& graph);

}  // namespace mapperd::routing
