// The router's own estimate of how well drafts would carry jobs, for choosing among them. Unlike
// the verifier's scores it weighs link rates.
#pragma once

#include "core/routing/spread.h"

namespace mapperd::routing {

// Higher is better. `drafts` hold every host, in leaf order.
double Merit(const Graph& graph, std::span<const Draft> drafts);

}  // namespace mapperd::routing
