// Counts the routes between hosts that a change broke, and those that it moved.
#pragma once

#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

// Each set of routes must be aligned with its own fabric. The fabrics may differ in any way.
//
// A route is its sequence of switches and exit ports. It breaks if a cable on it is down or leads
// elsewhere, or if the sender is plugged into another switch. A route that is moved off a link
// which is not Active also counts as broken. A pair that was unreachable before is
// not counted until it is reachable, and then counts as both broken and moved. If the receiver has
// several LIDs, the pair counts once in each category that any of its routes falls in.
Disturbance Compare(const Fabric& before, const Routes& old, const Fabric& after,
                    const Routes& now);

struct MovedPair {
  Guid from{};
  Destination to;       // The receiver's first LID whose route moved.
  bool excess = false;  // A route moved that was not broken.

  friend bool operator==(const MovedPair&, const MovedPair&) = default;
};

// The first `limit` of the pairs that Compare() counts as moved, sorted by receiver and then by
// sender. Trace() gives their routes.
std::vector<MovedPair> MovedPairs(const Fabric& before, const Routes& old, const Fabric& after,
                                  const Routes& now, std::size_t limit);

}  // namespace mapperd
