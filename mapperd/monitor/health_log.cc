#include "mapperd/monitor/health_log.h"

#include <algorithm>
#include <set>
#include <utility>

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kHistory = 1h;
// A node that is away for longer is taken to have rebooted.
constexpr auto kMinRebootTime = 30s;
// The margins before and after a reboot in which link failures are not counted. A node's links go
// down one by one as it shuts down. Its firmware, its boot loader and its driver then each train
// the links again.
constexpr auto kShutdownMargin = 10s;
constexpr auto kBootMargin = 5min;
// The fewest failures that make a host's cable a flap. Reloading the host's driver looks like one
// or two short failures.
constexpr std::uint64_t kMinHostFailures = 3;
// A node that does not answer PortCounters is skipped for as long as it has been silent, up to
// this.
constexpr auto kMaxBackOff = 1h;

PortState LinkState(const Fabric& fabric, PortId near, PortId far) {
  const Port* port = fabric.Find(near);
  return port != nullptr && port->peer == far ? LinkStateAt(fabric, *port) : PortState::kDown;
}

bool HasLid(const Node& node) {
  return std::ranges::any_of(node.ports, [](const Port& port) { return port.lid != Lid{}; });
}

// The end port whose performance management agent has this port's counters.
PortId AgentOf(const Fabric& fabric, PortId port) {
  return fabric.RowOf(port.node) ? PortId{port.node, PortNum{0}} : port;
}

// A counter that has fallen was cleared, and has counted from zero since.
std::uint64_t RiseOf(std::uint16_t before, std::uint16_t now) {
  return now >= before ? now - before : now;
}

// Calls `visit` with a query for each watched port of the switch `node`, and of its hosts.
template <typename Visit>
void ForEachWatched(const Fabric& fabric, const Node& node, Visit visit) {
  for (std::size_t number = 1; number < node.ports.size(); ++number) {
    const PortId near{node.guid, static_cast<PortNum>(number)};
    const std::optional<PortId> far = node.ports[number].peer;
    if (!far || LinkState(fabric, near, *far) != PortState::kActive) continue;
    const EndPort* end = fabric.FindEndPort(fabric.Find(*far)->guid);
    if (end != nullptr && end->role == EndPort::Role::kAggregation) continue;  // It is internal.
    if (IsUnicast(node.ports[0].lid)) visit(CounterQuery{near, node.ports[0].lid});
    if (end != nullptr && end->id == far && IsUnicast(end->lid))
      visit(CounterQuery{*far, end->lid});
  }
}

}  // namespace

void HealthLog::Add(Tallies& tallies, Tally tally) {
  const auto minute = [](Time time) { return std::chrono::floor<std::chrono::minutes>(time); };
  if (tallies.empty() || minute(tallies.back().to) != minute(tally.to))
    return tallies.push_back(tally);
  tallies.back().count += tally.count;
  tallies.back().to = tally.to;
}

void HealthLog::NoteChange(const Fabric& before, const Fabric& after, Time now) {
  // A link that comes up passes through Init and Armed to Active. Any step back is a failure.
  std::set<Cable> stepped_back;
  for (const Node& node : before.nodes()) {
    const Node* next = after.Find(node.guid);
    if (next == nullptr) {
      absences_[node.guid].since = now;
    } else if (HasLid(node) && !HasLid(*next)) {
      NoteBoot(node.guid, now, now);
    }
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const Port& was = node.ports[number];
      const Port* is =
          next != nullptr && number < next->ports.size() ? &next->ports[number] : nullptr;
      if (was.peer && (is == nullptr || is->peer != was.peer || is->state < was.state)) {
        stepped_back.insert(
            std::minmax(PortId{node.guid, static_cast<PortNum>(number)}, *was.peer));
      }
    }
  }
  for (const Cable& cable : stepped_back) {
    // Count the failure once, even if the two ends were seen to step back at different times.
    if (LinkState(after, cable.first, cable.second) <
        LinkState(before, cable.first, cable.second)) {
      NoteFailure(before, after, cable, now);
    }
  }
  for (const Node& node : after.nodes()) {
    if (before.Find(node.guid) == nullptr) NoteReturn(node, now);
  }
  ForgetMovedLids(after);
}

// Forgets the counters of ports whose LID has changed. A reply does not say which port sent it, so
// the latest reading may have come from the new owner of the old LID.
void HealthLog::ForgetMovedLids(const Fabric& fabric) {
  std::set<PortId> moved;
  for (const auto& [port, reading] : readings_) {
    const Port* agent = fabric.Find(AgentOf(fabric, port));
    if (agent != nullptr && IsUnicast(agent->lid) && agent->lid != reading.lid) moved.insert(port);
  }
  for (const PortId port : moved) {
    readings_.erase(port);
    agents_.erase(AgentOf(fabric, port));
  }
  std::erase_if(rises_, [&](const auto& entry) { return moved.contains(entry.first.first); });
  for (auto& [cable, all] : failures_) {
    if (moved.contains(cable.first)) all.counted[0].clear();
    if (moved.contains(cable.second)) all.counted[1].clear();
  }
}

void HealthLog::NoteFailure(const Fabric& before, const Fabric& after, const Cable& cable,
                            Time now) {
  std::vector<Guid> gone;
  bool is_only_link = false;
  for (const PortId end : {cable.first, cable.second}) {
    if (const auto reading = readings_.find(end); reading != readings_.end()) {
      reading->second.was_down = true;
    }
    if (after.Find(end.node) == nullptr) gone.push_back(end.node);
    is_only_link |= std::ranges::count_if(before.Find(end.node)->ports, &Port::LinkIsUp) == 1;
  }
  // If both nodes have gone, nothing is known about the cable.
  if (gone.size() == 1) absences_[gone[0]].cables.push_back(cable);
  if (!gone.empty()) return;
  Failures& failures = failures_[cable];
  Add(is_only_link ? failures.with_node : failures.seen, {1, now, now});
}

// Decides whether a returning node rebooted or only lost its cable. A reset clears a port's LID,
// and a cable failure does not. But the SM may have restored the LID before we saw the node, so a
// long absence, or the loss of several cables, also counts as a reboot.
void HealthLog::NoteReturn(const Node& node, Time now) {
  const auto entry = absences_.extract(node.guid);
  if (!entry) return NoteBoot(node.guid, now, now);
  const auto& [since, cables] = entry.mapped();
  if (!HasLid(node) || now - since >= kMinRebootTime || cables.size() > 1) {
    return NoteBoot(node.guid, since, now);
  }
  if (!cables.empty()) Add(failures_[cables[0]].with_node, {1, since, since});
}

void HealthLog::NoteBoot(Guid node, Time left, Time now) {
  Add(boots_[node], {1, left - kShutdownMargin, now + kBootMargin});
}

HealthLog::AgentReplies HealthLog::RepliesOf(const Fabric& fabric, PortId port) const {
  const auto found = agents_.find(AgentOf(fabric, port));
  return found != agents_.end() ? found->second : AgentReplies{};
}

std::vector<CounterQuery> HealthLog::QueriesAt(const Fabric& fabric, std::span<const Guid> switches,
                                               Time now) const {
  std::vector<CounterQuery> queries;
  for (const Guid node : switches) {
    bool has_one = false;
    ForEachWatched(fabric, *fabric.Find(node), [&](const CounterQuery& query) {
      if (const AgentReplies replies = RepliesOf(fabric, query.port); replies.IsSilent()) {
        const auto pause =
            std::min<Time::duration>(replies.missed_at - replies.silent_since, kMaxBackOff);
        if (now < replies.missed_at + pause) return;
        if (query.port.node == node && std::exchange(has_one, true)) return;
      }
      queries.push_back(query);
    });
  }
  return queries;
}

void HealthLog::NoteCounters(const Fabric& fabric, const CounterQuery& query,
                             const PortCounters* counters, Time now) {
  Reading& last = readings_[query.port];
  last.queried_at = now;
  last.queries = std::min(last.queries + 1, 2);
  last.lid = query.lid;
  AgentReplies& replies = agents_[AgentOf(fabric, query.port)];
  if (!replies.IsSilent()) replies.silent_since = now;
  (counters != nullptr ? replies.answered_at : replies.missed_at) = now;
  const std::optional<PortId> peer = fabric.Find(query.port)->peer;
  if (counters == nullptr || !peer) return;

  if (last.counters) {
    last.is_compared = true;
    const std::uint64_t downs = RiseOf(last.counters->link_downed, counters->link_downed);
    if (downs > 0) {
      Failures& failures = failures_[std::minmax(query.port, *peer)];
      Add(failures.counted[*peer < query.port], {downs, last.at, now});
      failures.counts_at_host = !fabric.RowOf(query.port.node) || !fabric.RowOf(peer->node);
    }
    // Errors are ignored if the link has been down. Even a good cable counts errors as it trains.
    for (std::size_t i = 0; downs == 0 && !last.was_down && i < counters->errors.size(); ++i) {
      const std::uint64_t by = RiseOf(last.counters->errors[i], counters->errors[i]);
      if (by > 0) Add(rises_[{query.port, static_cast<Rise::Counter>(i)}], {by, last.at, now});
    }
  }
  last.counters = *counters;
  last.at = now;
  last.was_down = false;
}

HealthLog::Tally HealthLog::Sum(const Tallies& tallies, const Cable& cable) const {
  const auto is_reboot = [&](const Tally& tally, Guid node) {
    const auto absence = absences_.find(node);
    if (absence != absences_.end() && tally.to >= absence->second.since - kShutdownMargin)
      return true;
    const auto boots = boots_.find(node);
    return boots != boots_.end() && std::ranges::any_of(boots->second, [&](const Tally& boot) {
             return tally.from <= boot.to && boot.from <= tally.to;
           });
  };
  Tally sum;
  for (const Tally& tally : tallies) {
    if (is_reboot(tally, cable.first.node) || is_reboot(tally, cable.second.node)) continue;
    sum.count += tally.count;
    sum.to = tally.to;
  }
  return sum;
}

void HealthLog::Forget(const Fabric& fabric, Time before) {
  const auto empties = [before](Tallies& tallies) {
    std::erase_if(tallies, [before](const Tally& tally) { return tally.to < before; });
    return tallies.empty();
  };
  const auto erase_empty = [](auto& entries, auto is_emptied) {
    for (auto entry = entries.begin(); entry != entries.end();) {
      is_emptied(entry->second) ? void(entries.erase(entry++)) : void(++entry);
    }
  };
  erase_empty(rises_, empties);
  erase_empty(failures_, [&](Failures& all) {
    const std::array each = {empties(all.seen), empties(all.with_node), empties(all.counted[0]),
                             empties(all.counted[1])};
    return std::ranges::all_of(each, std::identity());
  });
  erase_empty(absences_, [&](const Absence& absence) { return absence.since < before; });
  // A counter may be read long after the boot that raised it, so each node keeps its last old boot.
  for (auto& [node, boots] : boots_) {
    while (boots.size() > 1 && boots[1].to < before) boots.erase(boots.begin());
  }
  absl::erase_if(boots_, [&](const auto& entry) {
    return fabric.Find(entry.first) == nullptr && !absences_.contains(entry.first);
  });
}

Health HealthLog::Report(const Fabric& fabric, Time now) {
  Forget(fabric, now - kHistory);
  absl::erase_if(readings_, [&](const auto& entry) {
    return entry.second.queried_at < now - kHistory && fabric.Find(entry.first) == nullptr;
  });
  absl::erase_if(agents_, [&](const auto& entry) { return fabric.Find(entry.first) == nullptr; });
  Health health;
  for (const auto& [cable, all] : failures_) {
    const auto unless_few = [](const Tally& sum) {
      return sum.count < kMinHostFailures ? Tally{} : sum;
    };
    const Tally counted =
        std::ranges::max(Sum(all.counted[0], cable), Sum(all.counted[1], cable), {}, &Tally::count);
    const Tally most =
        std::ranges::max({Sum(all.seen, cable), unless_few(Sum(all.with_node, cable)),
                          all.counts_at_host ? unless_few(counted) : counted},
                         {}, &Tally::count);
    if (most.count < 2) continue;
    health.flaps.push_back({cable.first, static_cast<std::uint32_t>(most.count), most.to});
  }
  for (const auto& [key, tallies] : rises_) {
    const auto& [port, counter] = key;
    const auto reading = readings_.find(port);
    const bool saturated =
        reading != readings_.end() && reading->second.counters &&
        reading->second.counters->errors[Raw(counter)] == PortCounters::kMaxValues[Raw(counter)];
    Rise& rise = health.rises.emplace_back(
        Rise{port, counter, 0, tallies.front().from, tallies.back().to, saturated});
    for (const Tally& tally : tallies) rise.by += tally.count;
  }
  std::uint32_t unqueried = 0;
  for (const Guid node : fabric.switches()) {
    ForEachWatched(fabric, *fabric.Find(node), [&](const CounterQuery& query) {
      const auto reading = readings_.find(query.port);
      const bool is_known = reading != readings_.end();
      ++health.ports_watched;
      health.ports_compared += is_known && reading->second.is_compared;
      unqueried +=
          (!is_known || reading->second.queries < 2) && !RepliesOf(fabric, query.port).IsSilent();
    });
  }
  // Catching up starts when over 5% of the ports are new, and ends only when none is. A few new
  // hosts can wait for their normal turn.
  is_catching_up_ = unqueried > (is_catching_up_ ? 0 : health.ports_watched / 20);
  return health;
}

}  // namespace mapperd
