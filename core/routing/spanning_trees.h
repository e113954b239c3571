// Ways to make a spanning tree of the switches. multicast.h decides which of them are safe.
#pragma once

#include <optional>

#include "core/fabric/multicast.h"
#include "core/routing/up_down_order.h"

namespace mapperd::routing {

using TreeArray = std::array<MulticastTree, kMulticastTrees>;

// Trees in which each switch's parent is earlier in `order`, over the most usable such link. Each
// tree gathers at another central switch, such as a spine or a core of a fat tree.
TreeArray SpreadTrees(const Graph& graph, const UpDownOrder& order);

// The tree whose turns TurnSet::AddTree(order) adds.
MulticastTree EarliestNeighbourTree(const Graph& graph, const UpDownOrder& order);

// The tree that the routes to one destination form. Switches that no cables connect to the target
// keep their uplinks in `elsewhere`. Returns nothing if a connected switch does not reach it.
std::optional<MulticastTree> TreeOfRoutes(const Graph& graph, const Entries& entries, Target target,
                                          MulticastTree elsewhere);

// Whether every uplink of `tree` is up, and the tree connects what the graph's links connect. What
// good links connect, it must connect over good links. `tree` must have no cycle.
bool IsComplete(const Graph& graph, const MulticastTree& tree);

}  // namespace mapperd::routing
