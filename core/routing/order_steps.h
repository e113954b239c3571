// Leads from one up/down order to another in steps, none of which needs to drop a packet.
//
// Between two routings in one order there is always a safe sequence of writes. So the order can
// change safely if some routing is legal in both orders. One is if every switch but the root has a
// neighbour that is earlier in both: it is any routing that avoids the links whose direction turns
// round. Such steps lead from any valid order to any other:
//   - The root moves to a neighbour, until it is the goal's root. The link between the two may stay
//     in use, since nothing is earlier than either end.
//   - The goal's next switch moves up behind those that are in their final places. The switches
//   that
//     it passes had an earlier neighbour without it, and still have.
#pragma once

#include <optional>
#include <vector>

#include "core/routing/up_down_order.h"

namespace mapperd::routing {

struct OrderStep {
  UpDownOrder order;
  std::vector<Channel> reversed;  // The links to avoid, each by one of its channels.
};

// Returns the longest step from `from` toward `to`, which must both be valid. Only the largest part
// of the fabric that good links connect is considered. Returns nothing if the orders agree there.
std::optional<OrderStep> StepToward(const Graph& graph, const UpDownOrder& from,
                                    const UpDownOrder& to);

}  // namespace mapperd::routing
