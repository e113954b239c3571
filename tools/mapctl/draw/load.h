// How many routes between hosts cross each link. Pure.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/routes.h"

namespace mapperd::mapctl::draw {

// By the port that the routes leave from, an adapter's too. A port that none leaves is missing.
using Loads = absl::flat_hash_map<PortId, std::uint64_t>;

// Counts one route from each present host port to the first LID of every other, if it is delivered.
// `routes` must be aligned with `fabric`.
Loads CountLoads(const Fabric& fabric, const Routes& routes);

}  // namespace mapperd::mapctl::draw
