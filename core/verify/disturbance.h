// Which routes between hosts a change broke, and which it moved.
#pragma once

#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

// Each set of routes is aligned with its own fabric, and the fabrics may differ in any way.
//
// A route is its sequence of switches and out ports, so it breaks if a cable on it is down or
// leads elsewhere, or if the sender is plugged into another switch. A pair
// that was cut off before counts as broken and moved once it is reached, and not at all until then.
// With several LIDs, a pair counts once under each heading that any of its routes comes under.
Disturbance Compare(const Fabric& before, const Routes& old, const Fabric& after,
                    const Routes& now);

struct MovedPair {
  Guid from{};
  Destination to;       // The first of its addresses whose route moved.
  bool excess = false;  // A route moved that was not broken.

  friend bool operator==(const MovedPair&, const MovedPair&) = default;
};

// The first `limit` of the pairs that Compare() counts as moved, by receiver and then by sender.
// Trace() gives their routes.
std::vector<MovedPair> MovedPairs(const Fabric& before, const Routes& old, const Fabric& after,
                                  const Routes& now, std::size_t limit);

}  // namespace mapperd
