#include "core/routing/column_repairer.h"

#include <limits>
#include <queue>

namespace mapperd::routing {

Mender::Mender(const Graph& graph, const Ranks& ranks, Use worst_kept)
    : graph_(graph),
      ranks_(ranks),
      worst_kept_(worst_kept),
      component_(graph.Components(Use::kLastResort)),
      arrivals_(graph),
      price_(graph.channels()),
      onward_(graph.rows()),
      stamps_(graph.rows()) {}

void Mender::CountLoad(const Entries& entries, Target target) {
  arrivals_.Find(entries, target, [&](Row, Channel channel) { return graph_.IsUp(channel); });
  std::vector<std::int64_t> flows(graph_.rows());
  for (std::size_t i = arrivals_.arriving().size(); i-- > 1;) {
    const Row row = arrivals_.arriving()[i];
    const Channel channel = graph_.At(row, entries[row]);
    flows[row] += graph_.Hosts(row);
    flows[graph_.To(channel)] += flows[row];
    price_[channel] += flows[row] * graph_.Weight(channel);
  }
}

Column Mender::Mend(const Column& column, const Entries& home, Target target) {
  Begin(*column, target);
  arrivals_.Find(entries_, target, [&](Row row, Channel channel) {
    return graph_.use(channel) <= worst_kept_ && !TurnsIllegally(graph_, ranks_, entries_, row);
  });
  for (const Row row : arrivals_.failing()) Unsettle(row);
  if (!Attach(home, target, Greed::kShortest)) {
    Begin(*column, target);
    const std::vector<bool> carrying = arrivals_.Carrying(entries_, target);
    for (Row row = 0; row < graph_.rows(); ++row) {
      if (!carrying[row] && row != target.row) Unsettle(row);
    }
    met_impasse_ |= !Attach(home, target, Greed::kWidest);
  }
  return Finish(column, target);
}

Column Mender::MendLoss(const Column& column, const Entries& home, Target target,
                        std::span<const Channel> lost) {
  Begin(*column, target);
  for (const Channel channel : lost) {
    const Row row = graph_.To(graph_.Back(channel));
    if (graph_.At(row, entries_[row]) == channel) Unsettle(row);
  }
  for (std::size_t i = 0; i < unsettled_.size(); ++i) {
    for (const Channel out : graph_.Cables(unsettled_[i])) {
      const Row behind = graph_.To(out);
      if (graph_.At(behind, entries_[behind]) == graph_.Back(out)) Unsettle(behind);
    }
  }
  Attach(home, target, Greed::kShortest);
  return Finish(column, target);
}

void Mender::Begin(const Entries& entries, Target target) {
  entries_ = entries;
  entries_[target.row] = target.port;
  unsettled_.clear();
  stamps_[target.row] = ++stamp_;
  onward_[target.row] = {.settled = true};
}

// Whoever forwards to an unsettled switch must be unsettled too.
void Mender::Unsettle(Row row) {
  if (std::exchange(stamps_[row], stamp_) == stamp_) return;
  onward_[row] = {};
  unsettled_.push_back(row);
}

Mender::Onward& Mender::OnwardOf(Row row) {
  if (std::exchange(stamps_[row], stamp_) != stamp_) {
    onward_[row] = {};
    const Channel channel = graph_.At(row, entries_[row]);
    if (graph_.IsUp(channel) && OnwardOf(graph_.To(channel)).settled)
      onward_[row] = Through(channel);
  }
  return onward_[row];
}

Mender::Onward Mender::Through(Channel channel) {
  const Onward& next = OnwardOf(graph_.To(channel));
  return {.settled = true,
          .tainted = next.tainted || graph_.use(channel) != Use::kGood,
          .distance = next.distance + 1,
          .rank = ranks_.of[channel],
          .cost = next.cost + price_[channel] + graph_.Weight(channel)};
}

Mender::Key Mender::KeyOf(Channel channel, Greed greed) {
  if (!graph_.IsUp(channel)) return kNoWay;
  const Onward& next = OnwardOf(graph_.To(channel));
  if (!next.settled || ranks_.of[channel] > next.rank) return kNoWay;
  const Onward way = Through(channel);
  return Key{way.tainted} << 32 | (greed == Greed::kShortest ? way.distance : ~way.rank);
}

// Dijkstra's search outward from the settled switches. Returns whether it reached all that it
// should. Within an order it does: the earliest settled switch goes only down, so its earlier
// neighbour may follow, and so on to the first, which everyone may go up to.
bool Mender::Attach(const Entries& home, Target target, Greed greed) {
  using Waiting = std::pair<Key, Row>;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;
  for (const Row row : unsettled_) {
    Key& best = onward_[row].best_offer;
    for (const Channel channel : graph_.Cables(row)) best = std::min(best, KeyOf(channel, greed));
    if (best != kNoWay) waiting.emplace(best, row);
  }
  while (!waiting.empty()) {
    const auto [key, row] = waiting.top();
    waiting.pop();
    if (onward_[row].settled) continue;
    const Channel chosen = Choose(row, key, greed, home[row]);
    entries_[row] = graph_.PortOf(row, chosen);
    onward_[row] = Through(chosen);
    for (const Channel out : graph_.Cables(row)) {
      Onward& behind = OnwardOf(graph_.To(out));
      if (behind.settled) continue;
      const Key offer = KeyOf(graph_.Back(out), greed);
      if (offer < behind.best_offer) waiting.emplace(behind.best_offer = offer, graph_.To(out));
    }
  }
  return std::ranges::all_of(unsettled_, [&](Row row) {
    return onward_[row].settled || component_[row] != component_[target.row];
  });
}

Channel Mender::Choose(Row row, Key key, Greed greed, PortNum home) {
  for (const PortNum favourite : {home, entries_[row]}) {
    const Channel channel = graph_.At(row, favourite);
    if (KeyOf(channel, greed) == key) return channel;
  }
  Channel best = 0;
  std::pair least(std::numeric_limits<std::int64_t>::max(), 0U);
  for (const Channel channel : graph_.Cables(row)) {
    if (KeyOf(channel, greed) != key) continue;
    const std::pair cost(Through(channel).cost, Scatter(channel, stamp_));
    if (cost >= least) continue;
    least = cost;
    best = channel;
  }
  return best;
}

Column Mender::Finish(const Column& column, Target target) {
  // What is left dangles. It still carries packets as far as it goes, so it must be legal.
  for (const Row row : unsettled_) {
    const Channel channel = graph_.At(row, entries_[row]);
    if (onward_[row].settled || !graph_.IsUp(channel)) continue;
    if (ranks_.of[channel] >= RankAt(graph_, ranks_, entries_, graph_.To(channel))) {
      entries_[row] = kNoRoute;
    }
  }
  for (const Row row : unsettled_) {
    if (!target.is_host || graph_.Hosts(row) == 0) continue;
    Charge(*column, row, -1);
    Charge(entries_, row, 1);
  }
  return ShareOrMakeColumn(column, entries_);
}

void Mender::Charge(const Entries& entries, Row source, std::int64_t sign) {
  constexpr int kLongestRoute = 64;  // Inherited entries may loop.
  Channel channel = graph_.At(source, entries[source]);
  for (int hop = 0; hop < kLongestRoute && graph_.IsUp(channel); ++hop) {
    price_[channel] += sign * graph_.Hosts(source) * graph_.Weight(channel);
    channel = graph_.At(graph_.To(channel), entries[graph_.To(channel)]);
  }
}

}  // namespace mapperd::routing
