#include "tools/sim/jobs.h"

#include "core/fabric/remember.h"
#include "core/verify/trace.h"
#include "tools/sim/site.h"

namespace mapperd::test {

Jobs::Jobs(Simulator& simulator, const Map& map, const std::vector<Guid>& sources,
           const TrafficOptions& options) {
  std::vector<Lid> lids;
  for (const EndPort& end : map.fabric.end_ports()) {
    if (!end.present || end.role != EndPort::Role::kHost) continue;
    targets_.push_back(end.guid);
    lids.push_back(end.lid);
  }
  for (const Guid node : sources) {
    senders_.emplace_back(map.fabric.Find(node)->port(PortNum{1}).guid,
                          Must(Traffic::Start(simulator, node, lids, options)));
  }
}

Jobs::Tally Jobs::Take() {
  return Take([](Guid, Guid) { return true; });
}

Jobs::Tally Jobs::Take(const Map& before, const Fabric& faulty) {
  const Fabric fabric = Remember(before.fabric, faulty, Time(), std::chrono::days(1));
  const Routes routes = Align(before.routing.routes, fabric);
  const auto delivers = [&](Guid from, Guid to) {
    const EndPort* source = fabric.FindEndPort(from);
    return source && source->present &&
           Trace(fabric, routes, *source, {to}).ending == Ending::kDelivered;
  };
  return Take([&](Guid from, Guid to) { return delivers(from, to) && delivers(to, from); });
}

Jobs::Tally Jobs::Take(const std::function<bool(Guid, Guid)>& is_unharmed) {
  Tally tally;
  for (const auto& [source, traffic] : senders_) Must(traffic->WaitForRounds(1));
  for (const auto& [source, traffic] : senders_) {
    const std::vector<TrafficCount> counts = Must(traffic->Take());
    for (std::size_t i = 0; i < counts.size(); ++i) {
      tally.sent += counts[i].sent;
      tally.lost += counts[i].lost;
      if (counts[i].lost > 0 && is_unharmed(source, targets_[i])) {
        tally.lost_unharmed += counts[i].lost;
      }
    }
  }
  return tally;
}

}  // namespace mapperd::test
