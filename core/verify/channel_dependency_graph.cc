#include "core/verify/channel_dependency_graph.h"

#include <algorithm>
#include <array>

#include "core/verify/components.h"

namespace mapperd::verify {

std::vector<Row> ChannelDependencyGraph::AddColumns(const Wiring& wiring,
                                                    std::span<const Column> columns) {
  // All the use counts do not fit the CPU cache, but those of one switch do. So take a batch of
  // columns that fits the cache, and go through the batch one switch at a time.
  constexpr std::size_t kBatch = 64;
  std::vector<Row> forwarding(columns.size(), wiring.rows());
  std::array<const PortNum*, kBatch> batch{};
  std::uint32_t* const uses = uses_.data();
  for (std::size_t start = 0; start < columns.size(); start += kBatch) {
    const std::size_t size = std::min(kBatch, columns.size() - start);
    for (std::size_t i = 0; i < size; ++i) batch[i] = columns[start + i]->data();
    for (Row row = 0; row < wiring.rows(); ++row) {
      const Channel* const channels = &wiring[wiring.First(row)];
      const std::uint32_t width = wiring.Width(row);
      for (std::size_t i = 0; i < size; ++i) {
        const Channel& channel = channels[Slot(batch[i][row], width)];
        if (channel.live()) {
          ++uses[channel.TurnTo(batch[i][channel.to])];
        } else {
          --forwarding[start + i];
        }
      }
    }
  }
  stale_ = true;
  return forwarding;
}

std::span<const ChannelId> ChannelDependencyGraph::Cyclic(const Wiring& wiring) {
  if (stale_ || !RepairRanks(wiring)) Recompute(wiring);
  out_of_order_.clear();
  stale_ = false;
  return cyclic_;
}

inline std::optional<ChannelId> ChannelDependencyGraph::Next(const Wiring& wiring, ChannelId from,
                                                             std::uint32_t& cursor) const {
  const Channel& channel = wiring[from];
  std::uint32_t slot = cursor;
  while (slot < channel.to_width && uses_[channel.first_turn + slot] == 0) ++slot;
  if (slot == channel.to_width) return std::nullopt;
  cursor = slot + 1;
  return wiring.First(channel.to) + slot;
}

// Raises ranks until every turn leads to a higher rank. On a cycle that would never end, so this
// returns false after about as much work as Recompute() takes.
bool ChannelDependencyGraph::RepairRanks(const Wiring& wiring) {
  for (std::size_t done = 0; done < out_of_order_.size(); ++done) {
    if (out_of_order_.size() > wiring.channels()) return false;
    const ChannelId from = out_of_order_[done];
    for (std::uint32_t cursor = 0; const auto to = Next(wiring, from, cursor);) {
      if (rank_[*to] > rank_[from]) continue;
      rank_[*to] = rank_[from] + 1;
      if (wiring[*to].live()) out_of_order_.push_back(*to);
    }
  }
  return true;
}

// Finds the cycles with Tarjan's algorithm, and computes the ranks from scratch.
void ChannelDependencyGraph::Recompute(const Wiring& wiring) {
  StronglyConnectedComponents components(wiring.channels());
  for (ChannelId root = 0; root < wiring.channels(); ++root) {
    components.Explore(
        root, [&](ChannelId from, std::uint32_t& cursor) { return Next(wiring, from, cursor); });
  }
  // Give each channel the lowest possible rank. Channels that play the same role then share a rank,
  // so a route that moves from one of them to another still fits the order.
  rank_.assign(wiring.channels(), 0);
  cyclic_.clear();
  const std::span<const ChannelId> finished = components.finished();
  for (auto from = finished.rbegin(); from != finished.rend(); ++from) {
    bool cyclic = false;
    for (std::uint32_t cursor = 0; const auto to = Next(wiring, *from, cursor);) {
      cyclic |= components.Together(*from, *to);
      rank_[*to] = std::max(rank_[*to], rank_[*from] + 1);
    }
    if (cyclic) cyclic_.push_back(*from);
  }
  std::ranges::sort(cyclic_);
}

std::vector<PortId> ChannelDependencyGraph::CycleThrough(const Wiring& wiring,
                                                         ChannelId start) const {
  std::vector<std::optional<ChannelId>> previous(wiring.channels());
  std::vector<ChannelId> queue = {start};
  for (std::size_t done = 0; !previous[start]; ++done) {
    for (std::uint32_t cursor = 0; const auto to = Next(wiring, queue[done], cursor);) {
      if (previous[*to]) continue;
      previous[*to] = queue[done];
      queue.push_back(*to);
    }
  }
  std::vector<PortId> cycle;
  ChannelId channel = start;
  do {
    channel = *previous[channel];
    cycle.push_back(wiring.PortOf(channel));
  } while (channel != start);
  std::ranges::reverse(cycle);
  return cycle;
}

}  // namespace mapperd::verify
