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
  void Add(std::map<Guid, PortObservation> observations) {
    observations.merge(observations_);
    observations_ = std::move(observations);
  }
  std::set<Guid>& disputed() { return disputed_; }  // A round adds the ports that agents object to.

  // When MoveInto() should next be called.
  Clock::time_point due() const {
    return !disputed_.empty() ? Clock::time_point() : observations_.empty() ? kNever : not_before_;
  }
  // Adds the disputed ports and their switches to `events`, and forgets them. `known` is the map's
  // fabric, and `seen` is the monitor's.
  void MoveInto(const Fabric& known, const Fabric& seen, SmEvents& events) {
    for (const auto& [port, observation] : std::exchange(observations_, {})) {
      // The port is on another subnet, or is new and will cause a trap.
      if (!known.FindEndPort(port)) continue;
      const EndPort* end = seen.FindEndPort(port);
      const PortState state = end ? seen.Find(end->id)->state : PortState::kDown;
      if (state != observation.state ||
          (state == PortState::kActive && end->lid != observation.lid)) {
        disputed_.insert(port);
      }
    }
    for (const Guid port : std::exchange(disputed_, {})) {
      const EndPort* end = known.FindEndPort(port);
      if (!end || end->role != EndPort::Role::kHost) continue;
      if (end->row) events.suspect.insert(known.switches()[*end->row]);
      events.disputed_ports.insert(port);
    }
    // Limits how often agents can cause probes.
    not_before_ = Clock::now() + std::chrono::milliseconds(250);
  }

 private:
  std::map<Guid, PortObservation> observations_;
  std::set<Guid> disputed_;
  Clock::time_point not_before_;
};

}  // namespace mapperd
