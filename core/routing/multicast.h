// Chooses the multicast trees (see core/fabric/multicast.h). Any member may send, so a tree turns
// from each of its cables at a switch into each other one. None of those turns may close a credit
// loop with the unicast routes, or with another tree.
//
// Under an up/down order this holds whenever each switch's parent is earlier in the order: a packet
// then goes up and then down, like any unicast packet. Routes that follow no order need a search.
//
// Every function is pure.
#pragma once

#include "core/fabric/multicast.h"
#include "core/routing/up_down_order.h"

namespace mapperd {

struct ChosenTrees {
  MulticastTrees trees;  // Each spans every part of the fabric, whether or not it is safe.
  // False if no safe tree was found. That can happen only with routes from another engine or an
  // earlier release.
  bool is_safe = true;
};

// The trees of a map in route mode. They avoid links that are in hold-down, drained or not Active
// wherever the routes do. Hosts that leave or return change no tree. While the up/down order stays,
// a lost link changes only the uplinks that used it.
//
// With Routing::Fit::kUpDown the cost is proportional to the number of cables, and otherwise to the
// number of LFT entries.
ChosenTrees ChooseMulticastTrees(const Map& map);

// Finds trees for routes whose up/down order is not known. Of the map's routing only `routes` is
// read, and it need not be aligned. Returns `current` if those trees are still complete and safe.
ChosenTrees FitMulticastTrees(Map map, const MulticastTrees& current);

namespace routing {

// Whether ChooseMulticastTrees() will find a safe tree for these routes. It always does if the
// routes have no credit loop even with TurnSet::AddTree(order).
bool HasSafeMulticastTree(const Graph& graph, std::span<const Target> targets,
                          std::span<const Column> columns, const UpDownOrder& order);

}  // namespace routing
}  // namespace mapperd
