// Joins the router's multicast trees with the verifier's check of them. Every function is pure.
#pragma once

#include "core/fabric/map.h"
#include "core/fabric/multicast.h"
#include "core/verify/verifier.h"

namespace mapperd {

// Verifies the map's routes and, in route mode, its multicast trees.
Report CheckMap(Verifier& verifier, const Map& map);

// Returns the map's multicast plan, which does not pause.
MulticastPlan PlanMulticast(const Map& map);

// Makes `plan` pause, for waves that are not safe together with its trees. It stays as it is if the
// trees are unsafe even with the map's own routes, since a pause cannot help then.
void PauseMulticast(Verifier& verifier, const Map& map, MulticastPlan& plan);

// The multicast plan for waves that go only part of the way from `from` to the map's routes, and
// leave the routes `states`. The writes `unconfirmed` may or may not have landed on `from`. If the
// map's trees are not safe all the way, multicast pauses, and then gets trees for the last state.
MulticastPlan PlanMulticastPartWay(Verifier& verifier, const Map& map, const Routes& from,
                                   std::span<const Routes> states,
                                   std::span<const Write> unconfirmed);

}  // namespace mapperd
