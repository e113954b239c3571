#include "core/routing/spanning_trees.h"

#include <tuple>

#include "core/routing/reachability.h"

namespace mapperd::routing {
namespace {

constexpr std::uint32_t kUnreached = ~0U;

Uplink UplinkOver(const Graph& graph, Row row, Channel channel) {
  const Row parent = graph.To(channel);
  return {parent, graph.PortOf(row, channel), graph.PortOf(parent, graph.Back(channel))};
}

// Cables that are down count too, so that a fault changes no distance.
std::vector<std::uint32_t> HopsOverAllCables(const Graph& graph, Row start) {
  std::vector<std::uint32_t> hops(graph.rows(), kUnreached);
  hops[start] = 0;
  std::vector<Row> queue = {start};
  for (std::size_t i = 0; i < queue.size() && queue.size() < graph.rows(); ++i) {
    for (const Channel channel : graph.Cables(queue[i])) {
      if (hops[graph.To(channel)] != kUnreached) continue;
      hops[graph.To(channel)] = hops[queue[i]] + 1;
      queue.push_back(graph.To(channel));
    }
  }
  return hops;
}

Row FarthestWithHosts(const Graph& graph, Row start) {
  const std::vector<std::uint32_t> hops = HopsOverAllCables(graph, start);
  Row farthest = start;
  for (Row row = 0; row < graph.rows(); ++row) {
    if (graph.Hosts(row) > 0 && hops[row] != kUnreached && hops[row] > hops[farthest]) {
      farthest = row;
    }
  }
  return farthest;
}

// The switches halfway between two hosts that are far apart, shuffled. In a fat tree they are the
// top tier. Never empty.
std::vector<Row> CentralSwitches(const Graph& graph) {
  std::vector<Row> rows = Indices(graph.rows());
  const Row busiest = std::ranges::max(rows, {}, [&](Row row) { return graph.Hosts(row); });
  const Row first = FarthestWithHosts(graph, busiest);
  const Row second = FarthestWithHosts(graph, first);
  const std::vector<std::uint32_t> from_first = HopsOverAllCables(graph, first);
  const std::vector<std::uint32_t> from_second = HopsOverAllCables(graph, second);
  const std::uint32_t length = from_first[second];
  std::erase_if(rows, [&](Row row) {
    return from_first[row] != length / 2 || from_second[row] != length - length / 2;
  });
  std::ranges::sort(rows, {}, [](Row row) { return std::pair(TieBreakHash(row, 0), row); });
  return rows;
}

std::vector<std::uint32_t> PositionsIn(const UpDownOrder& order) {
  std::vector<std::uint32_t> position(order.size());
  for (std::uint32_t i = 0; i < order.size(); ++i) position[order[i]] = i;
  return position;
}

// Sets `choices` to the most usable of the channels from `row` to earlier switches.
void FindUplinkChoices(const Graph& graph, std::span<const std::uint32_t> position, Row row,
                       std::vector<Channel>& choices) {
  choices.clear();
  Usability best = Usability::kLastResort;
  for (const Channel channel : graph.Cables(row)) {
    const Usability usability = graph.usability(channel);
    if (usability > best || position[graph.To(channel)] > position[row]) continue;
    if (usability < std::exchange(best, usability)) choices.clear();
    choices.push_back(channel);
  }
}

}  // namespace

// Each switch takes the parent nearest to the tree's central switch. All switches break ties alike,
// so they agree on another spine if that one has failed.
TreeArray SpreadTrees(const Graph& graph, const UpDownOrder& order) {
  TreeArray trees;
  if (graph.rows() == 0) return trees;
  const std::vector<Row> centres = CentralSwitches(graph);
  std::array<std::vector<std::uint64_t>, kMulticastTrees> cost_as_parent;
  for (std::size_t i = 0; i < kMulticastTrees; ++i) {
    trees[i].resize(graph.rows());
    const std::vector<std::uint32_t> hops = HopsOverAllCables(graph, centres[i % centres.size()]);
    for (Row row = 0; row < graph.rows(); ++row) {
      cost_as_parent[i].push_back(std::uint64_t{hops[row]} << 32 | TieBreakHash(row, i + 1));
    }
  }
  const std::vector<std::uint32_t> position = PositionsIn(order);
  std::vector<Channel> choices;
  for (Row row = 0; row < graph.rows(); ++row) {
    FindUplinkChoices(graph, position, row, choices);
    for (std::size_t i = 0; i < kMulticastTrees && !choices.empty(); ++i) {
      const std::vector<std::uint64_t>& cost = cost_as_parent[i];
      const Channel best = std::ranges::min(choices, [&](Channel a, Channel b) {
        return graph.To(a) != graph.To(b) ? cost[graph.To(a)] < cost[graph.To(b)]
                                          : TieBreakHash(a, i) < TieBreakHash(b, i);
      });
      trees[i][row] = UplinkOver(graph, row, best);
    }
  }
  return trees;
}

MulticastTree EarliestNeighbourTree(const Graph& graph, const UpDownOrder& order) {
  const std::vector<std::uint32_t> position = PositionsIn(order);
  MulticastTree tree(graph.rows());
  std::vector<Channel> choices;
  for (Row row = 0; row < graph.rows(); ++row) {
    FindUplinkChoices(graph, position, row, choices);
    if (choices.empty()) continue;
    const auto earliness = [&](Channel channel) { return position[graph.To(channel)]; };
    tree[row] = UplinkOver(graph, row, std::ranges::min(choices, {}, earliness));
  }
  return tree;
}

std::optional<MulticastTree> TreeOfRoutes(const Graph& graph, const Entries& entries, Target target,
                                          MulticastTree elsewhere) {
  Reachability reachability(graph);
  reachability.Compute(entries, target, [&](Row, Channel channel) { return graph.IsUp(channel); });
  const std::vector<Row> component = graph.Components(Usability::kLastResort);
  for (const Row row : reachability.failing()) {
    if (component[row] == component[target.row]) return std::nullopt;
  }
  MulticastTree tree = std::move(elsewhere);
  for (const Row row : reachability.reaching()) {
    tree[row] = row == target.row ? Uplink() : UplinkOver(graph, row, graph.At(row, entries[row]));
  }
  return tree;
}

bool IsComplete(const Graph& graph, const MulticastTree& tree) {
  for (const Usability worst : {Usability::kGood, Usability::kLastResort}) {
    // A forest has one link for each of its switches that is not the first of a component.
    const std::vector<Row> component = graph.Components(worst);
    std::ptrdiff_t missing = 0;
    for (Row row = 0; row < graph.rows(); ++row) {
      missing += component[row] != row;
      if (!tree[row].exists()) continue;
      const Channel channel = graph.At(row, tree[row].port);
      if (!graph.IsUp(channel) || UplinkOver(graph, row, channel) != tree[row]) return false;
      missing -= graph.usability(channel) <= worst;
    }
    if (missing != 0) return false;
  }
  return true;
}

}  // namespace mapperd::routing
