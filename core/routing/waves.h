// Plans the order of the LFT writes that take the switches from one set of routes to another. The
// writes are grouped into waves, and each wave is complete before the next starts.
#pragma once

#include <vector>

#include "core/fabric/map.h"
#include "core/fabric/multicast.h"

namespace mapperd {

// Within a wave the writes may land in any order, and any of them may be lost. No such mixture of
// old and new entries has a forwarding loop or a credit loop that was not there before. None drops
// a packet on a working route between hosts, except for the entries counted in `paused`. Routes to
// switches and aggregation nodes may pause. A route works only if all its links are Active, but a
// loop counts even if it crosses a link that is merely up.
struct Waves {
  std::vector<Routes> states;  // The routes after each wave. The last is the goal.
  // Entries of working host routes that are blank for a while, because no safe sequence was found.
  std::uint64_t paused = 0;
  MulticastPlan multicast;  // Left empty here, and filled in by PlanSafeWaves().
};

// `from` may be any routes that switches can hold, and `to` must come from this router. Both must
// be aligned with `fabric`. If they are equal there are no waves. Between two routings in the same
// up/down order, nothing pauses. Pure.
Waves PlanWaves(const Fabric& fabric, const Routes& from, const Routing& to);

// Whether `to` changes an entry of a host route that lacks nothing but links that are up and not
// yet Active. The waves do not protect such a route, so they are unsafe once those links are
// Active.
bool MovesRoutesOverInactiveLinks(const Fabric& fabric, const Routes& from, const Routes& to);

// The plan of last resort: one wave blanks the entries that change, and a second wave writes them.
// Every mixture is then a subset of `from` or of `to`, so it has no loop that those lack.
Waves PlanWavesWithPause(const Fabric& fabric, const Routes& from, const Routing& to);

}  // namespace mapperd
