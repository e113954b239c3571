#include "core/routing/display_tiers.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/routing/fat_tree.h"

namespace mapperd::routing {
namespace {

constexpr int kCoreTier = 2;

// The number of connected components among the switches up to tier `top`.
auto PartsUpTo(const Graph& graph, const std::vector<int>& tiers, int top) {
  std::vector<Row> rows(graph.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<std::uint32_t> groups = GroupsUpToTier(graph, tiers, top, rows);
  return std::ranges::count_if(rows, [&](Row row) { return groups[row] == row; });
}

bool HasOneNeighbour(const Graph& graph, Row row) {
  const auto cables = graph.Cables(row);
  return !cables.empty() && graph.To(cables.front()) == graph.To(cables.back());
}

}  // namespace

std::vector<int> DisplayTiers(const Graph& graph) {
  std::vector<int> tiers = Tiers(graph);
  if (tiers.empty()) return tiers;
  // A tier above the cores is real only if it connects parts that the lower tiers leave separate.
  const auto fabrics = PartsUpTo(graph, tiers, std::numeric_limits<int>::max());
  int top = kCoreTier;
  while (PartsUpTo(graph, tiers, top) > fabrics) ++top;
  for (Row row = 0; row < graph.rows(); ++row) {
    if (tiers[row] > top) {
      tiers[row] = std::max(2 * top - tiers[row], 0);
    } else if (tiers[row] == kCoreTier && HasOneNeighbour(graph, row)) {
      tiers[row] = 0;  // An empty leaf on a single spine.
    }
  }
  return tiers;
}

}  // namespace mapperd::routing
