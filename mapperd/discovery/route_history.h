// Remembers on which links and switches probes have lately gone missing, so that the routes of
// later probes avoid them. It lasts from one pass to the next. Pure.
#pragma once

#include <vector>

#include "common/base/clock.h"
#include "mapperd/discovery/fabric_editor.h"
#include "mapperd/discovery/smp.h"

namespace mapperd {

// The links and switches that a route could have avoided: each exit port, and port 0 of each switch
// that it crosses. The local link and the first switch are left out. Every route uses them, so each
// search would cover the whole fabric in trying to avoid them.
std::vector<PortId> AvoidableHops(const FabricEditor& editor, const DirectedRoute& route);

// A miss counts against every hop of its route, and an answer counts a little in their favour. A
// lossy switch thus keeps a penalty, and the healthy hops on the same routes soon lose theirs.
class RouteHistory {
 public:
  // Needs no fabric, since a probe's fate may be learned between passes.
  void Note(const DirectedRoute& route, bool is_answered, Clock::time_point now);
  // Returns the penalties, once the routes noted since the last call have been traced in `editor`.
  const PortPenalties& Penalties(const FabricEditor& editor);

 private:
  struct Outcome {
    DirectedRoute route;
    bool is_answered = false;
  };

  std::vector<Outcome> untraced_;
  PortPenalties penalties_;
  Clock::time_point halve_at_;
};

}  // namespace mapperd
