// The ports that their own hosts see otherwise than the coordinator does. An agent's word only says
// where to look.
#pragma once

#include <map>
#include <set>

#include "common/base/clock.h"
#include "core/fabric/host_report.h"
#include "mapperd/install/sm_events.h"

namespace mapperd {

class DisputedPorts {
 public:
  void Add(std::map<Guid, PortObservation> sightings);  // Each replaces an older one of its port.
  std::set<Guid>& disputed() { return disputed_; }      // For a round to add its objections to.

  Clock::time_point due() const;
  // Adds the places that are worth a probe to `news`, and forgets them.
  void Raise(const Fabric& known, const Fabric& seen, SmEvents& news);

 private:
  std::map<Guid, PortObservation> sightings_;
  std::set<Guid> disputed_;
  Clock::time_point not_before_;
};

}  // namespace mapperd
