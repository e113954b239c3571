#include "core/routing/tree.h"

#include <map>

namespace mapperd::routing {
namespace {

constexpr int kMostTiers = 6;

std::vector<Row> Neighbours(const Graph& graph, Row row) {
  std::vector<Row> neighbours;
  for (const Channel channel : graph.Cables(row)) {
    if (neighbours.empty() || neighbours.back() != graph.To(channel)) {
      neighbours.push_back(graph.To(channel));
    }
  }
  return neighbours;
}

// Sites hang a few hosts off their spines: a leaf is a switch whose neighbours mostly have fewer.
bool HasLeafsHosts(const Graph& graph, Row row) {
  const auto cables = graph.Cables(row);
  const auto busier = std::ranges::count_if(
      cables, [&](Channel channel) { return graph.Hosts(graph.To(channel)) > graph.Hosts(row); });
  return graph.Hosts(row) > 0 && 2 * static_cast<std::size_t>(busier) <= cables.size();
}

std::vector<int> DistancesFrom(const Graph& graph, std::vector<Row> queue) {
  std::vector<int> distance(graph.rows(), -1);
  for (const Row row : queue) distance[row] = 0;
  for (std::size_t i = 0; i < queue.size(); ++i) {
    for (const Channel channel : graph.Cables(queue[i])) {
      if (distance[graph.To(channel)] >= 0) continue;
      distance[graph.To(channel)] = distance[queue[i]] + 1;
      queue.push_back(graph.To(channel));
    }
  }
  return distance;
}

// A leaf with no hosts yet looks like a core, but for sharing most of its neighbours with a leaf.
bool IsEmptyLeaf(const Graph& graph, Row row, const std::vector<int>& tiers) {
  const std::vector<Row> neighbours = Neighbours(graph, row);
  std::map<Row, std::size_t> shared;
  for (const Row neighbour : neighbours) {
    for (const Row leaf : Neighbours(graph, neighbour)) {
      if (tiers[leaf] == 0 && ++shared[leaf] > std::max<std::size_t>(neighbours.size() / 2, 1)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

std::vector<int> Tiers(const Graph& graph) {
  std::vector<Row> leaves;
  for (Row row = 0; row < graph.rows(); ++row) {
    if (HasLeafsHosts(graph, row)) leaves.push_back(row);
  }
  if (leaves.empty()) return {};
  std::vector<int> tiers = DistancesFrom(graph, leaves);
  for (Row row = 0; row < graph.rows(); ++row) {
    if (tiers[row] == 2 && IsEmptyLeaf(graph, row, tiers)) leaves.push_back(row);
  }
  tiers = DistancesFrom(graph, leaves);

  std::size_t level_ends = 0;  // Of cables within one tier.
  for (Row row = 0; row < graph.rows(); ++row) {
    for (const Channel channel : graph.Cables(row)) {
      level_ends += tiers[graph.To(channel)] == tiers[row];
    }
  }
  for (int& tier : tiers) tier = std::max(tier, 0);
  if (10 * level_ends > graph.cable_ends() || std::ranges::max(tiers) >= kMostTiers) return {};
  return tiers;
}

IntactTree::IntactTree(const Graph& graph, std::vector<int> tiers)
    : graph_(graph), tiers_(std::move(tiers)), plane_of_(graph.rows()), uplinks_(graph.rows()) {
  FindPlanes();
  for (Plane& plane : planes_) FindSlots(plane);
}

void IntactTree::FindPlanes() {
  for (int tier = 0; tier < kMostTiers; ++tier) {
    std::vector<bool> seen(graph_.rows());
    for (Row first = 0; first < graph_.rows(); ++first) {
      if (tiers_[first] != tier || seen[first]) continue;
      const auto id = static_cast<std::uint32_t>(planes_.size());
      Plane plane{.parent = tier == 0 ? id : plane_of_[first]};
      seen[first] = true;
      std::vector<Row> members = {first};
      for (std::size_t i = 0; i < members.size(); ++i) {
        plane_of_[members[i]] = id;
        if (tiers_[members[i]] == tier) plane.floor.push_back(members[i]);
        for (const Channel channel : graph_.Cables(members[i])) {
          const Row next = graph_.To(channel);
          // A stray cable within the floor must not join two planes.
          if (seen[next] || tiers_[next] < tier || tiers_[next] == tiers_[members[i]]) continue;
          seen[next] = true;
          members.push_back(next);
        }
      }
      planes_.push_back(std::move(plane));
    }
  }
}

void IntactTree::FindSlots(Plane& plane) {
  using CablesByPlane = std::map<std::uint32_t, std::vector<Channel>>;
  std::vector<CablesByPlane> cables(plane.floor.size());
  std::map<std::uint32_t, std::vector<std::size_t>> counts;
  for (std::size_t i = 0; i < plane.floor.size(); ++i) {
    for (const Channel channel : graph_.Cables(plane.floor[i])) {
      const Row next = graph_.To(channel);
      if (tiers_[next] > tiers_[plane.floor[i]]) cables[i][plane_of_[next]].push_back(channel);
    }
    for (const auto& [above, into] : cables[i]) counts[above].push_back(into.size());
  }
  // An intact switch has as many cables into a plane as the median one.
  for (auto& [above, found] : counts) {
    std::ranges::sort(found);
    for (std::uint32_t lane = 0; lane < found[found.size() / 2]; ++lane) {
      plane.slots.push_back({above, lane});
    }
  }
  std::ranges::stable_sort(plane.slots, {}, &Slot::lane);
  for (std::size_t i = 0; i < plane.floor.size(); ++i) {
    for (const Slot& slot : plane.slots) {
      const std::vector<Channel>& into = cables[i][slot.plane];
      uplinks_[plane.floor[i]].push_back(slot.lane < into.size() ? into[slot.lane] : kNoChannel);
    }
  }
}

void IntactTree::Spell(std::uint32_t index, Digits& digits) const {
  digits.resize(2 * planes_.size());
  const std::span<std::uint32_t> rest = std::span(digits).subspan(planes_.size());
  for (std::uint32_t id = 0; id < planes_.size(); ++id) {
    const Plane& plane = planes_[id];
    if (plane.slots.empty()) continue;
    const std::uint32_t number = plane.parent == id ? index : rest[plane.parent];
    digits[id] = number % plane.slots.size();
    rest[id] = number / plane.slots.size();
  }
}

}  // namespace mapperd::routing
