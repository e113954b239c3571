// The entry point for routing a fabric from scratch. The routes are up*/down* routes, so they are
// free of credit loops on one virtual lane, in any topology. Every function is pure, and equal
// inputs give equal bytes.
//
// The folder's other entry points are repair.h, which updates routes after a change, and waves.h,
// which orders the LFT writes. To learn the internals, read graph.h, up_down_order.h and ranks.h
// first.
#pragma once

#include "core/fabric/map.h"
#include "core/util/parallel.h"

namespace mapperd {

// Routes `fabric` over every link that is up. Every end port reaches every other end port that
// cables connect it to.
Routing RouteFabric(const Fabric& fabric, ParallelFor parallel = Serially);

// Like RouteFabric(), but keeps the up/down order of an earlier routing. Between any two routings
// in one order there is a safe sequence of writes.
Routing RouteInOrder(const Fabric& fabric, std::span<const Guid> order,
                     ParallelFor parallel = Serially);

}  // namespace mapperd
