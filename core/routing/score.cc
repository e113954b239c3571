#include "core/routing/score.h"

#include <numeric>

namespace mapperd::routing {
namespace {

// The mean bandwidth of a flow, as a share of the fastest link's rate, when each host i sends to
// host partner[i].
double MeanShare(const Graph& graph, std::span<const HostColumn> columns,
                 const std::vector<std::uint32_t>& partner) {
  std::vector<std::uint32_t> load(graph.channels());
  std::vector<Channel> crossed;
  std::vector<std::size_t> ends;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const HostColumn& to = columns[partner[i]];
    for (Row row = columns[i].target.row; row != to.target.row && to.entries[row] != kNoRoute;) {
      const Channel channel = graph.At(row, to.entries[row]);
      load[channel] += graph.Weight(channel);
      crossed.push_back(channel);
      row = graph.To(channel);
    }
    ends.push_back(crossed.size());
  }
  double sum = 0;
  std::size_t hop = 0;
  for (const std::size_t end : ends) {
    std::uint32_t worst = Graph::kFastest;
    for (; hop < end; ++hop) worst = std::max(worst, load[crossed[hop]]);
    sum += static_cast<double>(Graph::kFastest) / worst;
  }
  return sum / static_cast<double>(columns.size());
}

}  // namespace

double ScoreHostColumns(const Graph& graph, std::span<const HostColumn> columns) {
  if (columns.empty()) return 0;
  constexpr std::size_t kFlows = 100'000;  // Resolves scores that differ by 0.002.
  constexpr double kShiftWeight = 0.25;    // Few jobs have the whole fabric in rank order.
  const std::size_t patterns = std::clamp<std::size_t>(kFlows / columns.size(), 8, 400);
  std::vector<std::uint32_t> partner(columns.size());
  std::vector<std::uint32_t> ranks(columns.size());
  double sum = 0;
  for (std::size_t pattern = 0; pattern < patterns; ++pattern) {
    std::iota(partner.begin(), partner.end(), 0);
    ranks = partner;
    for (std::size_t i = partner.size(); i > 1; --i) {
      std::swap(partner[i - 1], partner[TieBreakHash(pattern, i) % i]);
    }
    sum += MeanShare(graph, columns, partner);

    // A scheduler may hand out the leaves in any order, so half of the shifts shuffle the leaves.
    if (pattern % 2 == 1) {
      std::ranges::sort(ranks, {}, [&](std::uint32_t host) {
        return std::pair(TieBreakHash(pattern, columns[host].target.row), host);
      });
    }
    const std::size_t shift = TieBreakHash(pattern, 0);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      partner[ranks[i]] = ranks[(i + shift) % ranks.size()];
    }
    sum += kShiftWeight * MeanShare(graph, columns, partner);
  }
  return sum / static_cast<double>(patterns);
}

}  // namespace mapperd::routing
