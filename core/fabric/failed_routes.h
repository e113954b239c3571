// Remembers the directed routes on which requests have failed. Later routes can then avoid them,
// and a failure can be blamed on the right switch. Pure.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/fabric/paths.h"

namespace mapperd {

// A request that gets no answer may have been lost at any link or switch on its route. So all of
// them are avoided, and no switch is blamed until a second failure narrows the choice.
class FailedRoutes {
 public:
  // Records one round of requests, such as a wave, in which the switches `failed` did not answer.
  // `routes` is what DirectedRoutes() returned for `fabric` and `origin`, and what the round used.
  void NoteFailures(const Fabric& fabric, Guid origin,
                    const absl::flat_hash_map<Guid, DirectedRoute>& routes,
                    std::span<const Guid> failed);
  // Records that all the work is done. Nothing is blamed any more, but the penalties stay.
  void NoteSuccess() { failing_.clear(); }

  // For DirectedRoutes(). A failure in the latest round outweighs all earlier ones, so a switch
  // that keeps failing is tried by each of its routes in turn.
  const PortPenalties& penalties() const { return penalties_; }

  // The switches to blame for the latest round's failures, sorted. A switch is blamed once it has
  // failed twice, unless all its failed routes crossed another switch that is failing: that switch
  // is then blamed instead. Empty while the fault could still be anywhere on the way.
  std::vector<Guid> Culprits() const;

 private:
  struct Failing {
    int rounds = 0;
    std::vector<Guid> always_crossed;  // The switches on all its failed routes, nearest first.
  };

  PortPenalties penalties_;
  std::map<Guid, Failing> failing_;
  std::vector<Guid> latest_;
};

}  // namespace mapperd
