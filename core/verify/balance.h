// How evenly the routes spread traffic between hosts.
#pragma once

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"
#include "core/util/parallel.h"

namespace mapperd {

// Each present host port sends one flow, to the first LID of another. A flow gets 1/n, where n is
// the number of flows on the busiest link between switches that it crosses, in its direction. One
// that crosses no such link gets 1; one that is not delivered gets 0 and loads no link. A score is
// the mean over the flows and over 200 patterns. Link rates are ignored.
struct Balance {
  double random = 1;  // Random permutations.
  double shift = 1;   // Cyclic shifts of HostsInLeafOrder(): every one, if there are under 200.

  friend bool operator==(const Balance&, const Balance&) = default;
};

// `routes` must be aligned with `fabric`. The patterns are the same on every run and platform.
Balance ScoreBalance(const Fabric& fabric, const Routes& routes, ParallelFor parallel = Serially);

}  // namespace mapperd
