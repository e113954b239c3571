// How many routes between hosts cross each link. Pure.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/routes.h"

namespace mapperd::mapctl::draw {

// The number of routes that leave each port, of a switch or an adapter. Ports with none are left
// out.
using Loads = absl::flat_hash_map<PortId, std::uint64_t>;

// Counts one route from each present host port to the base LID of every other host port, if the
// route is delivered. `routes` must be aligned with `fabric`.
Loads CountLoads(const Fabric& fabric, const Routes& routes);

}  // namespace mapperd::mapctl::draw
