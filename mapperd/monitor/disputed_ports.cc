#include "mapperd/monitor/disputed_ports.h"

namespace mapperd {

void DisputedPorts::Add(std::map<Guid, PortObservation> sightings) {
  sightings.merge(sightings_);
  sightings_ = std::move(sightings);
}

Clock::time_point DisputedPorts::due() const {
  return !disputed_.empty() ? Clock::time_point() : sightings_.empty() ? kNever : not_before_;
}

void DisputedPorts::Raise(const Fabric& known, const Fabric& seen, SmEvents& news) {
  for (const auto& [port, sighting] : std::exchange(sightings_, {})) {
    if (!known.FindEndPort(port)) continue;  // It is on another subnet, or a trap will tell.
    const EndPort* end = seen.FindEndPort(port);
    const PortState state = end ? seen.Find(end->id)->state : PortState::kDown;
    if (state != sighting.state || (state == PortState::kActive && end->lid != sighting.lid)) {
      disputed_.insert(port);
    }
  }
  for (const Guid port : std::exchange(disputed_, {})) {
    const EndPort* end = known.FindEndPort(port);
    if (!end || end->role != EndPort::Role::kHost) continue;
    if (end->row) news.suspect.insert(known.switches()[*end->row]);
    news.doubted.insert(port);
  }
  // Agents cannot have the fabric probed more often.
  not_before_ = Clock::now() + std::chrono::milliseconds(250);
}

}  // namespace mapperd
