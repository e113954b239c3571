// Collects the host ports whose agents report another state or LID than the coordinator has seen,
// so that they are probed. An agent's report only says where to look, and never goes into the map.
#pragma once

#include <map>
#include <set>

#include "common/base/clock.h"
#include "core/fabric/host_report.h"
#include "mapperd/install/sm_events.h"

namespace mapperd {

class DisputedPorts {
 public:
  // Each observation replaces any older one for the same port.
  void Add(std::map<Guid, PortObservation> observations);
  std::set<Guid>& disputed() { return disputed_; }  // A round adds the ports that agents object to.

  // When MoveInto() should next be called.
  Clock::time_point due() const;
  // Adds the disputed ports and their switches to `events`, and forgets them. `known` is the map's
  // fabric, and `seen` is the monitor's.
  void MoveInto(const Fabric& known, const Fabric& seen, SmEvents& events);

 private:
  std::map<Guid, PortObservation> observations_;
  std::set<Guid> disputed_;
  Clock::time_point not_before_;
};

}  // namespace mapperd
