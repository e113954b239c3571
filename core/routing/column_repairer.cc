#include "core/routing/column_repairer.h"

#include <limits>
#include <queue>

namespace mapperd::routing {

ColumnRepairer::ColumnRepairer(const Graph& graph, const Ranks& ranks, Usability worst_kept)
    : graph_(graph),
      ranks_(ranks),
      worst_kept_(worst_kept),
      component_(graph.Components(Usability::kLastResort)),
      reachability_(graph),
      load_(graph.channels()),
      paths_(graph.rows()),
      stamps_(graph.rows()) {}

void ColumnRepairer::CountLoad(const Entries& entries, Target target) {
  reachability_.Compute(entries, target,
                        [&](Row, Channel channel) { return graph_.IsUp(channel); });
  std::vector<std::int64_t> flows(graph_.rows());
  for (std::size_t i = reachability_.reaching().size(); i-- > 1;) {
    const Row row = reachability_.reaching()[i];
    const Channel channel = graph_.At(row, entries[row]);
    flows[row] += graph_.Hosts(row);
    flows[graph_.To(channel)] += flows[row];
    load_[channel] += flows[row] * graph_.Weight(channel);
  }
}

Column ColumnRepairer::Repair(const Column& column, const Entries& home, Target target) {
  Begin(*column, target);
  reachability_.Compute(entries_, target, [&](Row row, Channel channel) {
    return (graph_.usability(channel) <= worst_kept_ || HasNoActivePath(channel, target)) &&
           !TurnsIllegally(graph_, ranks_, entries_, row);
  });
  for (const Row row : reachability_.failing()) Unsettle(row);
  if (!Attach(home, target, Objective::kShortest)) {
    // Try again, keeping only the routes that carry host traffic.
    Begin(*column, target);
    const std::vector<bool> carrying = reachability_.CarryingHostTraffic(entries_, target);
    for (Row row = 0; row < graph_.rows(); ++row) {
      if (!carrying[row] && row != target.row) Unsettle(row);
    }
    left_unrouted_ |= !Attach(home, target, Objective::kHighestRank);
  }
  return Finish(column, target);
}

Column ColumnRepairer::RepairAfterLoss(const Column& column, const Entries& home, Target target,
                                       std::span<const Channel> lost) {
  Begin(*column, target);
  for (const Channel channel : lost) {
    const Row row = graph_.To(graph_.Back(channel));
    if (graph_.At(row, entries_[row]) == channel && !HasNoActivePath(channel, target))
      Unsettle(row);
  }
  for (std::size_t i = 0; i < unsettled_.size(); ++i) {
    for (const Channel out : graph_.Cables(unsettled_[i])) {
      const Row behind = graph_.To(out);
      if (graph_.At(behind, entries_[behind]) == graph_.Back(out)) Unsettle(behind);
    }
  }
  Attach(home, target, Objective::kShortest);
  return Finish(column, target);
}

// Whether `channel` waits to become Active, and its switch has no path of Active links to the
// target. A route then stays on the channel. The SM may have made it Active since it was probed, so
// a move to another such link could only do harm.
bool ColumnRepairer::HasNoActivePath(Channel channel, Target target) {
  if (graph_.usability(channel) != Usability::kLastResort) return false;
  if (active_component_.empty()) active_component_ = graph_.Components(Usability::kDrained);
  return active_component_[graph_.From(channel)] != active_component_[target.row];
}

void ColumnRepairer::Begin(const Entries& entries, Target target) {
  entries_ = entries;
  entries_[target.row] = target.port;
  unsettled_.clear();
  stamps_[target.row] = ++stamp_;
  paths_[target.row] = {.settled = true};
}

// Marks a switch as needing a new entry. The caller must also unsettle every switch that forwards
// to it.
void ColumnRepairer::Unsettle(Row row) {
  if (std::exchange(stamps_[row], stamp_) == stamp_) return;
  paths_[row] = {};
  unsettled_.push_back(row);
}

ColumnRepairer::RemainingPath& ColumnRepairer::PathFrom(Row row) {
  if (std::exchange(stamps_[row], stamp_) != stamp_) {
    paths_[row] = {};
    const Channel channel = graph_.At(row, entries_[row]);
    if (graph_.IsUp(channel) && PathFrom(graph_.To(channel)).settled)
      paths_[row] = Through(channel);
  }
  return paths_[row];
}

ColumnRepairer::RemainingPath ColumnRepairer::Through(Channel channel) {
  const RemainingPath& next = PathFrom(graph_.To(channel));
  return {.settled = true,
          .worst = std::max(next.worst, graph_.usability(channel)),
          .distance = next.distance + 1,
          .rank = ranks_.of[channel],
          .cost = next.cost + load_[channel] + graph_.Weight(channel)};
}

ColumnRepairer::Key ColumnRepairer::KeyOf(Channel channel, Objective objective) {
  if (!graph_.IsUp(channel)) return kNoPath;
  const RemainingPath& next = PathFrom(graph_.To(channel));
  if (!next.settled || ranks_.of[channel] > next.rank) return kNoPath;
  const RemainingPath path = Through(channel);
  return Key{Raw(path.worst)} << 32 |
         (objective == Objective::kShortest ? path.distance : ~path.rank);
}

// Dijkstra's algorithm, outward from the settled switches. Returns whether it reached every switch
// that cables connect to the target.
//
// With ranks from an up/down order it always does. The earliest settled switch has a route that
// only goes down, so its earlier neighbour may forward to it. That repeats up to the root, and
// every switch may go up to the root.
bool ColumnRepairer::Attach(const Entries& home, Target target, Objective objective) {
  using Waiting = std::pair<Key, Row>;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;
  for (const Row row : unsettled_) {
    Key& best = paths_[row].best_key;
    for (const Channel channel : graph_.Cables(row))
      best = std::min(best, KeyOf(channel, objective));
    if (best != kNoPath) waiting.emplace(best, row);
  }
  while (!waiting.empty()) {
    const auto [key, row] = waiting.top();
    waiting.pop();
    if (paths_[row].settled) continue;
    const Channel chosen = Choose(row, key, objective, home[row]);
    entries_[row] = graph_.PortOf(row, chosen);
    paths_[row] = Through(chosen);
    for (const Channel out : graph_.Cables(row)) {
      RemainingPath& behind = PathFrom(graph_.To(out));
      if (behind.settled) continue;
      const Key candidate = KeyOf(graph_.Back(out), objective);
      if (candidate < behind.best_key) waiting.emplace(behind.best_key = candidate, graph_.To(out));
    }
  }
  return std::ranges::all_of(unsettled_, [&](Row row) {
    return paths_[row].settled || component_[row] != component_[target.row];
  });
}

Channel ColumnRepairer::Choose(Row row, Key key, Objective objective, PortNum home) {
  for (const PortNum preferred : {home, entries_[row]}) {
    const Channel channel = graph_.At(row, preferred);
    if (KeyOf(channel, objective) == key) return channel;
  }
  Channel best = 0;
  std::pair least(std::numeric_limits<std::int64_t>::max(), 0U);
  for (const Channel channel : graph_.Cables(row)) {
    if (KeyOf(channel, objective) != key) continue;
    const std::pair cost(Through(channel).cost, TieBreakHash(channel, stamp_));
    if (cost >= least) continue;
    least = cost;
    best = channel;
  }
  return best;
}

Column ColumnRepairer::Finish(const Column& column, Target target) {
  // A switch that is still unsettled has an entry that does not reach the target. The entry still
  // carries packets part of the way, so it is blanked unless its turn is legal.
  for (const Row row : unsettled_) {
    const Channel channel = graph_.At(row, entries_[row]);
    if (paths_[row].settled || !graph_.IsUp(channel)) continue;
    if (ranks_.of[channel] >= RankAt(graph_, ranks_, entries_, graph_.To(channel))) {
      entries_[row] = kNoRoute;
    }
  }
  for (const Row row : unsettled_) {
    if (!target.is_host || graph_.Hosts(row) == 0) continue;
    AddLoad(*column, row, -1);
    AddLoad(entries_, row, 1);
  }
  return ShareOrMakeColumn(column, entries_);
}

void ColumnRepairer::AddLoad(const Entries& entries, Row source, std::int64_t sign) {
  constexpr int kMaxHops = 64;  // Entries from another engine may loop.
  Channel channel = graph_.At(source, entries[source]);
  for (int hop = 0; hop < kMaxHops && graph_.IsUp(channel); ++hop) {
    load_[channel] += sign * graph_.Hosts(source) * graph_.Weight(channel);
    channel = graph_.At(graph_.To(channel), entries[graph_.To(channel)]);
  }
}

}  // namespace mapperd::routing
