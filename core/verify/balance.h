// Scores how evenly the routes spread traffic between hosts.
#pragma once

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"
#include "core/util/parallel.h"

namespace mapperd {

// In a traffic pattern, each present host port sends one flow to the first LID of another. A flow's
// bandwidth is 1/n, where n is the number of flows in the same direction on the busiest
// inter-switch link that it crosses. A flow that crosses no such link gets 1. A flow that is not
// delivered gets 0, and loads no link. A score is the mean over the flows of 200 patterns. Link
// rates are ignored.
struct Balance {
  double random = 1;  // Random permutations.
  double shift = 1;   // Cyclic shifts of HostsInLeafOrder(); all of them if there are under 200.

  friend bool operator==(const Balance&, const Balance&) = default;
};

// `routes` must be aligned with `fabric`. The patterns are the same on every run and platform.
Balance ScoreBalance(const Fabric& fabric, const Routes& routes, ParallelFor parallel = Serially);

}  // namespace mapperd
