#include "core/routing/fat_tree.h"

#include <map>

namespace mapperd::routing {
namespace {

constexpr int kMaxTiers = 6;

std::vector<Row> Neighbours(const Graph& graph, Row row) {
  std::vector<Row> neighbours;
  for (const Channel channel : graph.Cables(row)) neighbours.push_back(graph.To(channel));
  neighbours.erase(std::ranges::unique(neighbours).begin(), neighbours.end());
  return neighbours;
}

// Whether the switch has as many hosts as a leaf would. Some sites attach a few hosts to their
// spines, so at most half of a leaf's cables may lead to switches with more hosts.
bool HasHostsLikeALeaf(const Graph& graph, Row row) {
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

// By its distance from the hosts, a leaf with no hosts looks like a core. But it shares most of its
// neighbours with another leaf.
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

constexpr int kCoreTier = 2;

// The number of connected components among the switches up to tier `top`.
auto PartsUpTo(const Graph& graph, const std::vector<int>& tiers, int top) {
  const std::vector<Row> rows = Indices(graph.rows());
  const std::vector<std::uint32_t> groups = GroupsUpToTier(graph, tiers, top, rows);
  return std::ranges::count_if(rows, [&](Row row) { return groups[row] == row; });
}

bool HasOneNeighbour(const Graph& graph, Row row) {
  const auto cables = graph.Cables(row);
  return !cables.empty() && graph.To(cables.front()) == graph.To(cables.back());
}

}  // namespace

std::vector<int> Tiers(const Graph& graph) {
  std::vector<Row> leaves;
  for (Row row = 0; row < graph.rows(); ++row) {
    if (HasHostsLikeALeaf(graph, row)) leaves.push_back(row);
  }
  if (leaves.empty()) return {};
  std::vector<int> tiers = DistancesFrom(graph, leaves);
  for (Row row = 0; row < graph.rows(); ++row) {
    if (tiers[row] == 2 && IsEmptyLeaf(graph, row, tiers)) leaves.push_back(row);
  }
  tiers = DistancesFrom(graph, leaves);

  std::size_t level_ends = 0;  // The ends of cables that stay within one tier.
  for (Row row = 0; row < graph.rows(); ++row) {
    for (const Channel channel : graph.Cables(row)) {
      level_ends += tiers[graph.To(channel)] == tiers[row];
    }
  }
  for (int& tier : tiers) tier = std::max(tier, 0);
  if (10 * level_ends > graph.cable_ends() || std::ranges::max(tiers) >= kMaxTiers) return {};
  return tiers;
}

std::vector<std::uint32_t> GroupsUpToTier(const Graph& graph, const std::vector<int>& tiers,
                                          int top, std::span<const Row> seeds) {
  std::vector<std::uint32_t> groups(graph.rows(), kNoGroup);
  for (std::uint32_t first = 0; first < seeds.size(); ++first) {
    for (std::vector<Row> open = {seeds[first]}; !open.empty();) {
      const Row row = open.back();
      open.pop_back();
      if (tiers[row] > top || groups[row] != kNoGroup) continue;
      groups[row] = first;
      for (const Channel channel : graph.Cables(row)) open.push_back(graph.To(channel));
    }
  }
  return groups;
}

IntactTree::IntactTree(const Graph& graph, std::vector<int> tiers)
    : graph_(graph), tiers_(std::move(tiers)), plane_of_(graph.rows()), uplinks_(graph.rows()) {
  FindPlanes();
  for (Plane& plane : planes_) FindSlots(plane);
}

void IntactTree::FindPlanes() {
  for (int tier = 0; tier < kMaxTiers; ++tier) {
    std::vector<bool> seen(graph_.rows());
    for (Row first = 0; first < graph_.rows(); ++first) {
      if (tiers_[first] != tier || seen[first]) continue;
      const auto id = static_cast<std::uint32_t>(planes_.size());
      Plane plane{.parent = tier == 0 ? id : plane_of_[first]};
      seen[first] = true;
      std::vector<Row> members = {first};
      for (std::size_t i = 0; i < members.size(); ++i) {
        plane_of_[members[i]] = id;
        if (tiers_[members[i]] == tier) plane.lowest_tier.push_back(members[i]);
        for (const Channel channel : graph_.Cables(members[i])) {
          const Row next = graph_.To(channel);
          // A stray cable within one tier must not join two planes.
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
  std::vector<CablesByPlane> cables(plane.lowest_tier.size());
  std::map<std::uint32_t, std::vector<std::size_t>> counts;
  for (std::size_t i = 0; i < plane.lowest_tier.size(); ++i) {
    for (const Channel channel : graph_.Cables(plane.lowest_tier[i])) {
      const Row next = graph_.To(channel);
      if (tiers_[next] > tiers_[plane.lowest_tier[i]])
        cables[i][plane_of_[next]].push_back(channel);
    }
    for (const auto& [above, into] : cables[i]) counts[above].push_back(into.size());
  }
  // An intact switch is taken to have the median number of cables into each smaller plane.
  for (auto& [above, found] : counts) {
    std::ranges::sort(found);
    for (std::uint32_t cable = 0; cable < found[found.size() / 2]; ++cable) {
      plane.slots.push_back({above, cable});
    }
  }
  std::ranges::stable_sort(plane.slots, {}, &Slot::cable);
  for (std::size_t i = 0; i < plane.lowest_tier.size(); ++i) {
    for (const Slot& slot : plane.slots) {
      const std::vector<Channel>& into = cables[i][slot.plane];
      uplinks_[plane.lowest_tier[i]].push_back(slot.cable < into.size() ? into[slot.cable]
                                                                        : kNoChannel);
    }
  }
}

void IntactTree::ToDigits(std::uint32_t index, Digits& digits) const {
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
