#include "core/routing/ranks.h"

namespace mapperd::routing {

void TurnSet::AddAll(const Entries& entries) {
  for (Row row = 0; row < entries.size(); ++row) {
    const Channel in = graph_->At(row, entries[row]);
    if (!graph_->IsUp(in)) continue;
    const Row next = graph_->To(in);
    if (graph_->IsUp(graph_->At(next, entries[next]))) Add(in, entries[next]);
  }
}

void TurnSet::AddTree(const UpDownOrder& order) {
  std::vector<std::size_t> position(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = i;
  std::vector<std::vector<Channel>> branches(order.size());
  for (const Row row : order) {
    const auto preference = [&](Channel channel) {
      const std::size_t there = position[graph_->To(channel)];
      return std::tuple(there > position[row], graph_->usability(channel), there);
    };
    if (graph_->Cables(row).empty()) continue;
    const Channel up = std::ranges::min(graph_->Cables(row), {}, preference);
    if (!graph_->IsUp(up) || position[graph_->To(up)] > position[row]) continue;
    branches[row].push_back(up);
    branches[graph_->To(up)].push_back(graph_->Back(up));
  }
  for (Row row = 0; row < branches.size(); ++row) {
    for (const Channel from : branches[row]) {
      for (const Channel out : branches[row]) {
        if (from != out) Add(graph_->Back(from), graph_->PortOf(row, out));
      }
    }
  }
}

std::size_t TurnSet::CountForbidden(const Ranks& ranks) const {
  std::size_t count = 0;
  for (Channel in = 0; in < graph_->channels(); ++in) {
    ForEach(in, [&](Channel out) { count += ranks.of[in] > ranks.of[out]; });
  }
  return count;
}

Ranks RanksOf(const Graph& graph, const UpDownOrder& order) {
  std::vector<Rank> position(order.size());
  for (Rank i = 0; i < order.size(); ++i) position[order[i]] = i;
  Ranks ranks{.of = std::vector<Rank>(graph.channels())};
  for (Row row = 0; row < graph.rows(); ++row) {
    for (const Channel channel : graph.Cables(row)) {
      const bool up = position[graph.To(channel)] < position[row];
      ranks.of[channel] = up ? graph.rows() - position[row] : graph.rows() + 1 + position[row];
    }
  }
  return ranks;
}

// Tarjan's algorithm for strongly connected components, without recursion. It finishes each
// component (a credit loop, or a single channel) after all the channels that it turns into. The
// search starts from the highest preferred rank and hands out ranks downward, so only the channels
// that must move up do so.
Ranks RanksAllowing(const Ranks& preferred, const TurnSet& turns) {
  const auto count = static_cast<Channel>(preferred.of.size());
  const auto by_preference = [&](Channel channel) {
    return std::pair(preferred.of[channel], channel);
  };
  std::vector<Channel> pending = Indices(count);  // A stack of the channels still to be visited.
  std::ranges::sort(pending, {}, by_preference);

  struct Frame {
    Channel channel;
    std::size_t pending_size;  // The stack's size before this channel's turns were pushed.
    std::uint32_t low;
  };
  std::vector<Frame> path;
  std::vector<Channel> unranked;
  std::vector<std::uint32_t> number(count);
  std::uint32_t visits = 0;
  Ranks ranks{.of = std::vector<Rank>(count)};
  Rank next_rank = count;
  while (!pending.empty() || !path.empty()) {
    if (path.empty() || pending.size() > path.back().pending_size) {
      const Channel channel = pending.back();
      pending.pop_back();
      if (ranks.of[channel] != 0) continue;
      if (number[channel] != 0) {
        path.back().low = std::min(path.back().low, number[channel]);
        continue;
      }
      number[channel] = ++visits;
      path.push_back({channel, pending.size(), visits});
      unranked.push_back(channel);
      turns.ForEach(channel, [&](Channel out) {
        if (ranks.of[out] == 0) pending.push_back(out);
      });
      std::ranges::sort(std::span(pending).subspan(path.back().pending_size), {}, by_preference);
      continue;
    }
    const Frame done = path.back();
    path.pop_back();
    if (done.low < number[done.channel]) {
      path.back().low = std::min(path.back().low, done.low);
      ranks.has_loops = true;
      continue;
    }
    for (; ranks.of[done.channel] == 0; unranked.pop_back()) ranks.of[unranked.back()] = next_rank;
    --next_rank;
  }
  return ranks;
}

}  // namespace mapperd::routing
