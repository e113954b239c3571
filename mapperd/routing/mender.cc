#include "mapperd/routing/mender.h"

#include <queue>
#include <tuple>

namespace mapperd::routing {

Mender::Mender(const Graph& graph, const Ranks& ranks, Use worst_kept)
    : graph_(graph),
      ranks_(ranks),
      worst_kept_(worst_kept),
      component_(graph.Components(Use::kLastResort)),
      arrivals_(graph),
      onward_(graph.rows()),
      best_key_(graph.rows()),
      price_(graph.channels()) {}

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
  Entries entries = *column;
  entries[target.row] = target.port;
  arrivals_.Find(entries, target, [&](Row row, Channel channel) {
    return graph_.use(channel) <= worst_kept_ && !TurnsIllegally(graph_, ranks_, entries, row);
  });
  if (!arrivals_.failing().empty()) {
    ++columns_mended_;
    const Entries broken = entries;
    KeepArriving(entries, nullptr);
    if (!Attach(entries, home, target, Greed::kShortest)) {
      entries = broken;
      const std::vector<bool> carrying = arrivals_.Carrying(entries, target);
      KeepArriving(entries, &carrying);
      met_impasse_ |= !Attach(entries, home, target, Greed::kWidest);
    }
    // What is left dangles. It still carries packets as far as it goes, so it must be legal.
    for (const Row row : unsettled_) {
      const Channel channel = graph_.At(row, entries[row]);
      if (onward_[row].settled || !graph_.IsUp(channel)) continue;
      if (ranks_.of[channel] >= RankAt(graph_, ranks_, entries, graph_.To(channel))) {
        entries[row] = kNoRoute;
      }
    }
    for (const Row row : arrivals_.failing()) {
      if (!target.is_host || graph_.Hosts(row) == 0) continue;
      Charge(broken, row, -1);
      Charge(entries, row, 1);
    }
  }
  return entries == *column ? column : MakeColumn(std::move(entries));
}

Mender::Onward Mender::Through(Channel channel) const {
  const Onward& next = onward_[graph_.To(channel)];
  return {.settled = true,
          .tainted = next.tainted || graph_.use(channel) != Use::kGood,
          .distance = next.distance + 1,
          .rank = ranks_.of[channel],
          .cost = next.cost + price_[channel] + graph_.Weight(channel)};
}

Mender::Key Mender::KeyOf(Channel channel, Greed greed) const {
  const Onward& next = onward_[graph_.To(channel)];
  if (!next.settled || !graph_.IsUp(channel) || ranks_.of[channel] > next.rank) return kNoWay;
  const Onward way = Through(channel);
  return Key{way.tainted} << 32 | (greed == Greed::kShortest ? way.distance : ~way.rank);
}

// Settles the switches whose routes arrive, or `only` those of them, and lists the rest.
void Mender::KeepArriving(const Entries& entries, const std::vector<bool>* only) {
  unsettled_.assign(arrivals_.failing().begin(), arrivals_.failing().end());
  onward_[arrivals_.arriving()[0]] = {.settled = true};
  for (const Row row : arrivals_.arriving().subspan(1)) {
    if (only && !(*only)[row]) {
      unsettled_.push_back(row);
    } else {
      onward_[row] = Through(graph_.At(row, entries[row]));
    }
  }
  for (const Row row : unsettled_) onward_[row] = {};
}

// Dijkstra's search outward from the settled switches. Returns whether it reached all that it
// should. Within an order it does: the earliest settled switch goes only down, so its earlier
// neighbour may follow, and so on to the first, which everyone may go up to.
bool Mender::Attach(Entries& entries, const Entries& home, Target target, Greed greed) {
  using Waiting = std::pair<Key, Row>;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;
  for (const Row row : unsettled_) {
    best_key_[row] = kNoWay;
    for (const Channel channel : graph_.Cables(row)) {
      best_key_[row] = std::min(best_key_[row], KeyOf(channel, greed));
    }
    if (best_key_[row] != kNoWay) waiting.emplace(best_key_[row], row);
  }
  while (!waiting.empty()) {
    const auto [key, row] = waiting.top();
    waiting.pop();
    if (onward_[row].settled) continue;
    const Channel chosen = Choose(row, key, greed, home[row], entries[row]);
    entries[row] = graph_.PortOf(row, chosen);
    onward_[row] = Through(chosen);
    for (const Channel out : graph_.Cables(row)) {
      const Row behind = graph_.To(out);
      if (onward_[behind].settled) continue;
      const Key offer = KeyOf(graph_.Back(out), greed);
      if (offer < best_key_[behind]) waiting.emplace(best_key_[behind] = offer, behind);
    }
  }
  return std::ranges::all_of(unsettled_, [&](Row row) {
    return onward_[row].settled || component_[row] != component_[target.row];
  });
}

Channel Mender::Choose(Row row, Key key, Greed greed, PortNum home, PortNum present) const {
  for (const PortNum favourite : {home, present}) {
    const Channel channel = graph_.At(row, favourite);
    if (graph_.IsUp(channel) && KeyOf(channel, greed) == key) return channel;
  }
  Channel best = 0;
  std::optional<std::pair<std::int64_t, std::uint32_t>> least;
  for (const Channel channel : graph_.Cables(row)) {
    if (KeyOf(channel, greed) != key) continue;
    const std::pair cost(Through(channel).cost, Scatter(channel, columns_mended_));
    if (least && cost >= *least) continue;
    least = cost;
    best = channel;
  }
  return best;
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
