#include "core/routing/shown_tiers.h"

#include <algorithm>
#include <limits>

#include "core/routing/tree.h"

namespace mapperd::routing {
namespace {

constexpr int kCoreTier = 2;

// Into how many parts the switches up to tier `top` fall.
int PartsUpTo(const Graph& graph, const std::vector<int>& tiers, int top) {
  std::vector<bool> seen(graph.rows());
  int parts = 0;
  for (Row first = 0; first < graph.rows(); ++first) {
    parts += tiers[first] <= top && !seen[first];
    for (std::vector<Row> open = {first}; !open.empty();) {
      const Row row = open.back();
      open.pop_back();
      if (tiers[row] > top || seen[row]) continue;
      seen[row] = true;
      for (const Channel channel : graph.Cables(row)) open.push_back(graph.To(channel));
    }
  }
  return parts;
}

bool HasOneNeighbour(const Graph& graph, Row row) {
  const auto cables = graph.Cables(row);
  return !cables.empty() && graph.To(cables.front()) == graph.To(cables.back());
}

}  // namespace

std::vector<int> ShownTiers(const Graph& graph) {
  std::vector<int> tiers = Tiers(graph);
  if (tiers.empty()) return tiers;
  // A tier above the cores is real only if it joins what the lower ones leave apart.
  const int fabrics = PartsUpTo(graph, tiers, std::numeric_limits<int>::max());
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
