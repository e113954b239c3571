#include "core/install/unconfirmed_writes.h"

#include <algorithm>

#include "core/routing/reachability.h"

namespace mapperd::install {

void UnconfirmedWrites::Add(const Routes& sent, const Routes& held, std::span<const Guid> failed) {
  const std::set<Guid> silent(failed.begin(), failed.end());
  for (const Guid node : silent) sent_.try_emplace(node);
  // A wave that was cut short also leaves other switches' entries as they were, but never sent
  // them.
  for (const Write& write : Difference(held, sent)) {
    const Guid node = sent.switches[write.row];
    if (silent.contains(node)) sent_[node][sent.destinations[write.column]] = write.port;
  }
}

std::set<Guid> UnconfirmedWrites::Switches() const {
  std::set<Guid> switches;
  for (const auto& [node, entries] : sent_) switches.insert(node);
  return switches;
}

std::vector<Write> UnconfirmedWrites::AsWrites(const Routes& held) const {
  std::vector<Write> writes;
  for (const auto& [node, entries] : sent_) {
    const auto found = std::ranges::lower_bound(held.switches, node);
    if (found == held.switches.end() || *found != node) continue;
    const auto row = static_cast<Row>(found - held.switches.begin());
    for (const auto& [destination, port] : entries) {
      const std::optional<std::size_t> column = held.IndexOf(destination);
      if (!column || (*held.columns[*column])[row] == port) continue;
      writes.push_back({static_cast<std::uint32_t>(*column), row, port});
    }
  }
  std::ranges::sort(writes);
  return writes;
}

Routes UnconfirmedWrites::Resolve(const Map& map, const Routes& held,
                                  const std::set<Guid>& skipped) const {
  if (AsWrites(held).empty()) return held;
  const Fabric& fabric = map.fabric;
  const Routes before = Align(held, fabric);
  std::vector<Write> writes = AsWrites(before);
  const Routes after = Apply(before, writes);

  const routing::Graph graph(fabric);
  const std::vector<routing::Target> targets = routing::TargetsOf(fabric, before.destinations);
  const auto is_active = [&](Row, routing::Channel channel) { return graph.IsActive(channel); };
  routing::Reachability with_held(graph);
  routing::Reachability with_sent(graph);
  std::optional<std::uint32_t> computed;
  std::vector<Write> resent;
  for (const Write& write : writes) {
    if (skipped.contains(before.switches[write.row])) continue;
    if (std::exchange(computed, write.column) != write.column) {
      with_held.Compute(*before.columns[write.column], targets[write.column], is_active);
      with_sent.Compute(*after.columns[write.column], targets[write.column], is_active);
    }
    const bool map_has_held = (*map.routing.routes.columns[write.column])[write.row] ==
                              (*before.columns[write.column])[write.row];
    const bool held_delivers = with_held.Reaches(write.row);
    const bool keeps_held =
        held_delivers == with_sent.Reaches(write.row) ? map_has_held : held_delivers;
    if (!keeps_held) resent.push_back(write);
  }
  return Apply(before, resent);
}

bool AgreesWith(const Routes& held, const Routes& last_known) {
  const Routes known = Align(last_known, held.switches, held.destinations);
  return std::ranges::all_of(Difference(known, held),
                             [](const Write& write) { return write.port == kNoRoute; });
}

std::vector<Write> GuessUnreadEntries(const Routes& held, const std::set<Guid>& unread,
                                      const Routes& last_known) {
  if (unread.empty()) return {};
  std::vector<Write> writes = Difference(held, Align(last_known, held.switches, held.destinations));
  std::erase_if(writes, [&](const Write& write) {
    return (*held.columns[write.column])[write.row] != kNoRoute ||
           !unread.contains(held.switches[write.row]);
  });
  return writes;
}

}  // namespace mapperd::install
