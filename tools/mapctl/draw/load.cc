#include "tools/mapctl/draw/load.h"

#include <vector>

#include "core/verify/columns.h"

namespace mapperd::mapctl::draw {

Loads CountLoads(const Fabric& fabric, const Routes& routes) {
  const verify::Wiring wiring(fabric);
  Loads loads;
  std::vector<const EndPort*> hosts;
  std::vector<std::uint64_t> hosts_on(wiring.rows());
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost || !end.present) continue;
    if (end.row) {
      hosts.push_back(&end);
      ++hosts_on[*end.row];
    } else {
      loads[end.id] = 1;  // To the adapter at the other end of its cable.
    }
  }

  // The hosts of one switch share their route to each destination, so it is walked once for all.
  std::vector<std::uint64_t> by_channel(wiring.channels());
  std::vector<std::uint64_t> reached_from(wiring.rows());
  verify::Walker walker(wiring.rows());
  for (const EndPort* to : hosts) {
    const Entries& entries = *routes.columns[*routes.IndexOf({to->guid})];
    walker.Forget();
    for (Row first = 0; first < wiring.rows(); ++first) {
      if (hosts_on[first] == 0 || !walker.Delivers(wiring, entries, first, *to)) continue;
      ++reached_from[first];
      const std::uint64_t senders = hosts_on[first] - (first == to->row);
      for (Row row = first; row != verify::kNoRow; row = wiring.Out(row, entries[row]).to) {
        by_channel[wiring.IdOf(row, entries[row])] += senders;
      }
    }
  }

  for (verify::ChannelId channel = 0; channel < by_channel.size(); ++channel) {
    if (by_channel[channel] > 0) loads[wiring.PortOf(channel)] = by_channel[channel];
  }
  for (const EndPort* from : hosts) {
    walker.Forget();
    const Entries& own = *routes.columns[*routes.IndexOf({from->guid})];
    const bool counted_itself = walker.Delivers(wiring, own, *from->row, *from);
    const std::uint64_t sent = reached_from[*from->row] - counted_itself;
    if (sent > 0) loads[from->id] = sent;
  }
  return loads;
}

}  // namespace mapperd::mapctl::draw
