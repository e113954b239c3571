// The router's own estimate of how well routes would carry jobs, for choosing among candidates. It
// simulates random permutations and shifts. Unlike the verifier's balance scores, it accounts for
// link rates.
#pragma once

#include "core/routing/spread.h"

namespace mapperd::routing {

// Higher is better. `columns` must hold every host, in leaf order.
double ScoreHostColumns(const Graph& graph, std::span<const HostColumn> columns);

}  // namespace mapperd::routing
