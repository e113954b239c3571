// The router: up-then-down routes on one lane, for any topology. Every function is pure, and equal
// inputs give equal bytes.
#pragma once

#include "core/fabric/map.h"
#include "core/util/parallel.h"

namespace mapperd {

// Routes `fabric` from nothing, over every link that is up. Every end port reaches every other that
// cables join it to.
Routing RouteFabric(const Fabric& fabric, ParallelFor parallel = Serially);

// Likewise, but within the order of an earlier routing: any two routings in one order have a safe
// sequence of writes between them.
Routing RouteInOrder(const Fabric& fabric, std::span<const Guid> order,
                     ParallelFor parallel = Serially);

}  // namespace mapperd
