// The total order of the switches that defines up*/down* routing. A hop to an earlier switch is
// "up", and a hop to a later switch is "down". A route may go up and then down, but never down and
// then up, so no credit loop can form. The first switch is the root. In a fat tree the root is a
// leaf, so "up" in this order need not mean toward the spines.
//
// An order is valid if every switch but the root has an earlier neighbour. Every switch can then
// reach every other. Each order made here is valid over the good links alone, over the Active
// links, and over all the links that are up.
#pragma once

#include <vector>

#include "core/routing/graph.h"

namespace mapperd::routing {

using UpDownOrder = std::vector<Row>;

// Returns up to `limit` valid orders, starting with those likeliest to route well. `tiers` is the
// result of Tiers(), and so is empty unless the fabric is a fat tree.
std::vector<UpDownOrder> ProposeOrders(const Graph& graph, const std::vector<int>& tiers,
                                       std::size_t limit);

// Returns `order` if it is still valid. Otherwise each switch that has lost its last earlier
// neighbour moves later, no further than necessary. Switches that `order` lacks come last.
UpDownOrder RepairOrder(const Graph& graph, const UpDownOrder& order);

// Convert from and to the stored form, Routing::order. Switches that the fabric lacks are left out.
UpDownOrder RowsOf(const Fabric& fabric, std::span<const Guid> order);
std::vector<Guid> GuidsOf(const Fabric& fabric, const UpDownOrder& order);

}  // namespace mapperd::routing
