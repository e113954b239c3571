// Updates the routes from one epoch to the next, moving as few as possible.
//
// Every function is pure, and returns a routing that is aligned with the map's fabric. Its routes
// avoid links that are in hold-down, drained, unhealthy or not Active wherever there is another
// path. A route's "home" is the path that it returns to when the fabric is whole (see
// Routing::homes).
#pragma once

#include "core/fabric/map.h"
#include "core/routing/homes.h"

namespace mapperd {

// Returns the routing for `next`, whose own routing is ignored. Broken routes move, and new ports
// get routes. A working route between hosts moves only if no deadlock-free way to keep it is found.
// If links were only lost, the cost is proportional to the number of columns that used them.
Routing Repair(const Map& current, const Map& next);

// Chooses new routes and homes by load, for the entries of `switches` and for the routes to the
// ports on them.
Routing RebalanceSwitches(const Map& map, const std::set<Guid>& switches);

// Returns a routing whose homes are the routes of `wanted`. Its routes also follow `wanted`,
// wherever the map's links allow that. `wanted` may come from another epoch. Destinations that it
// lacks keep their routes.
Routing AdoptRoutes(const Map& map, const Routing& wanted);

// Takes over the routes `found`, which another engine made, without changing any working route
// between hosts. If the result is unsafe, its fit is kInherited. The routes become the homes,
// except in columns that equal the map's own. Returns nothing if no route between hosts works.
std::optional<Routing> Adopt(const Map& map, const Routes& found);

// Returns the map's routing with the working host routes of `held`, which are tables that mapperd
// wrote for other maps. The homes stay. With Keep::kAwayFromHome, the routes that the map has at
// their homes stay too. Returns nothing if there is no route to keep, or no safe way to keep them.
enum class Keep { kAll, kAwayFromHome };
std::optional<Routing> KeepWorkingRoutes(const Map& map, const Routes& held, Keep keep);

}  // namespace mapperd
