// The order of table writes that takes the switches from one set of routes to another.
#pragma once

#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

// Inside a wave the writes may land in any order, and any may be lost. No such mixture has a
// forwarding loop or a credit loop that was not there before, and none drops a packet of a working
// route between hosts, but for those counted in `paused`. Other routes may pause.
struct Waves {
  std::vector<Routes> states;  // What the switches hold after each wave. The last is the goal.
  // Entries of working host routes that go blank for a while, as no safe sequence was found.
  std::uint64_t paused = 0;
};

// `from` may be anything that switches can hold, and `to` is the router's; both are aligned with
// `fabric`. No waves if they are equal. Between routings in one order nothing pauses. Pure.
Waves PlanWaves(const Fabric& fabric, const Routes& from, const Routing& to);

}  // namespace mapperd
