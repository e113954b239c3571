#include "mapperd/monitor/disputed_ports.h"

namespace mapperd {

void DisputedPorts::Add(std::map<Guid, PortObservation> observations) {
  observations.merge(observations_);
  observations_ = std::move(observations);
}

Clock::time_point DisputedPorts::due() const {
  return !disputed_.empty() ? Clock::time_point() : observations_.empty() ? kNever : not_before_;
}

void DisputedPorts::MoveInto(const Fabric& known, const Fabric& seen, SmEvents& events) {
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

}  // namespace mapperd
