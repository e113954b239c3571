#include "core/routing/locality.h"

#include "core/routing/fat_tree.h"

namespace mapperd {
namespace {

using routing::Channel;
using routing::Graph;

constexpr std::uint32_t kUnseen = routing::kNoGroup;

std::vector<Locality> OfTree(const Graph& graph, const std::vector<int>& tiers,
                             std::span<const Row> leaves) {
  std::vector<std::uint32_t> order = routing::Indices(leaves.size());
  const std::vector<std::uint32_t> pods = routing::GroupsUpToTier(graph, tiers, 1, leaves);
  for (int top = 1; top <= std::ranges::max(tiers); ++top) {
    const std::vector<std::uint32_t> groups = routing::GroupsUpToTier(graph, tiers, top, leaves);
    std::ranges::stable_sort(order, {}, [&](std::uint32_t i) { return groups[leaves[i]]; });
  }
  std::vector<Locality> found(leaves.size());
  std::vector<std::uint32_t> numbers(leaves.size(), kUnseen);  // Each pod's number, by label.
  std::uint32_t next_pod = 0;
  for (std::uint32_t place = 0; place < order.size(); ++place) {
    found[order[place]].leaf = place;
    const std::uint32_t label = pods[leaves[order[place]]];
    if (label == kUnseen) continue;
    if (numbers[label] == kUnseen) numbers[label] = next_pod++;
    found[order[place]].pod = numbers[label];
  }
  return found;
}

// Numbers the leaves in depth-first order, which moves on to a neighbour whenever one is left.
std::vector<Locality> OfMesh(const Graph& graph, std::span<const Row> leaves) {
  std::vector<std::uint32_t> index_of(graph.rows(), kUnseen);
  for (std::uint32_t i = 0; i < leaves.size(); ++i) index_of[leaves[i]] = i;
  std::vector<Locality> found(leaves.size());
  std::vector<bool> seen(graph.rows());
  std::uint32_t place = 0;
  for (std::vector<Row> open(leaves.rbegin(), leaves.rend()); !open.empty();) {
    const Row row = open.back();
    open.pop_back();
    if (seen[row]) continue;
    seen[row] = true;
    if (index_of[row] != kUnseen) found[index_of[row]].leaf = place++;
    const auto before = std::ssize(open);
    for (const Channel channel : graph.Cables(row)) open.push_back(graph.To(channel));
    std::stable_sort(open.begin() + before, open.end(),
                     [&](Row a, Row b) { return index_of[a] > index_of[b]; });
  }
  return found;
}

}  // namespace

std::vector<Locality> LocalityOf(const Fabric& fabric, std::span<const Row> leaves) {
  if (leaves.empty()) return {};
  const Graph graph(fabric);
  const std::vector<int> tiers = routing::Tiers(graph);
  return tiers.empty() ? OfMesh(graph, leaves) : OfTree(graph, tiers, leaves);
}

}  // namespace mapperd
