// The order of the switches. A route may go toward the first switch and then away from it, never
// the other way round, so no credit loop can form. If every switch but the first has an earlier
// neighbour, every switch reaches every other.
//
// Every order made here has that property for the good links alone, and again with the others.
#pragma once

#include <vector>

#include "core/routing/graph.h"

namespace mapperd::routing {

using Order = std::vector<Row>;

// Up to `most` orders, likeliest to route well first. `tiers` is empty unless the fabric is a tree.
std::vector<Order> ProposeOrders(const Graph& graph, const std::vector<int>& tiers,
                                 std::size_t most);

// Returns `order` if it still holds. Otherwise each switch that has lost its last earlier
// neighbour moves back no further than it must. Switches that `order` lacks come last.
Order MendOrder(const Graph& graph, const Order& order);

// Translations to and from the stored form. Switches that the fabric lacks are left out.
Order RowsOf(const Fabric& fabric, std::span<const Guid> order);
std::vector<Guid> GuidsOf(const Fabric& fabric, const Order& order);

}  // namespace mapperd::routing
