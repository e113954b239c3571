#include "core/routing/up_down_order.h"

#include <limits>
#include <queue>
#include <tuple>

namespace mapperd::routing {
namespace {

// Builds an order by best-first search. Of the switches with a placed neighbour, the one with the
// least `key(row, placed_cables)` is placed next. The key may fall as more of a switch's cables
// lead to placed switches. Ties go to the switch that was queued first, so a constant key gives
// breadth-first order. When the queue is empty, the search restarts from the next of `roots`.
template <typename Key>
UpDownOrder Grow(const Graph& graph, const UpDownOrder& roots, Key key) {
  constexpr std::array kLevels = {Usability::kGood, Usability::kDrained, Usability::kLastResort};
  const std::array component = {graph.Components(kLevels[0]), graph.Components(kLevels[1]),
                                graph.Components(kLevels[2])};
  std::array<std::vector<bool>, kLevels.size()> started;
  started.fill(std::vector<bool>(graph.rows()));
  // Each switch's best link to a placed switch.
  std::vector<Usability> best_link(graph.rows(), Usability::kNone);
  std::vector<int> placed_cables(graph.rows());
  std::vector<bool> placed(graph.rows());
  const auto may_place = [&](Row row) {
    for (std::size_t level = 0; level < kLevels.size(); ++level) {
      if (started[level][component[level][row]] && best_link[row] > kLevels[level]) return false;
    }
    return !placed[row];
  };

  using Waiting = std::tuple<std::int64_t, std::size_t, Row>;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;
  constexpr std::int64_t kNotWaiting = std::numeric_limits<std::int64_t>::max();
  std::vector<std::int64_t> waiting_at(graph.rows(), kNotWaiting);
  std::size_t queued = 0;
  UpDownOrder order;
  for (const Row root : roots) {
    waiting.emplace(0, 0, root);
    while (!waiting.empty()) {
      const Row row = std::get<Row>(waiting.top());
      waiting.pop();
      waiting_at[row] = kNotWaiting;
      if (!may_place(row)) continue;
      placed[row] = true;
      order.push_back(row);
      for (std::size_t level = 0; level < kLevels.size(); ++level) {
        started[level][component[level][row]] = true;
      }
      // Cables that are down count too, so that an absent switch keeps a place that suits its
      // return.
      for (const Channel channel : graph.Cables(row)) {
        const Row next = graph.To(channel);
        if (placed[next]) continue;
        best_link[next] = std::min(best_link[next], graph.usability(channel));
        const std::int64_t next_key = key(next, ++placed_cables[next]);
        if (std::exchange(waiting_at[next], next_key) != next_key)
          waiting.emplace(next_key, ++queued, next);
      }
    }
  }
  return order;
}

// Returns `first` followed by every row, so that each connected component finds a root.
UpDownOrder WithAllRows(const Graph& graph, UpDownOrder first) {
  for (Row row = 0; row < graph.rows(); ++row) first.push_back(row);
  return first;
}

// The leaves, as candidates for the root, sorted by their number of good upward paths. A missing
// cable above the root makes some good host routes illegal, and a missing cable elsewhere does not.
// Ties go to the leaf with the fewest hosts, whose own routes matter least.
UpDownOrder RootsOfTree(const Graph& graph, const std::vector<int>& tiers) {
  UpDownOrder rows = Indices(graph.rows());
  std::ranges::stable_sort(rows, std::greater<>(), [&](Row row) { return tiers[row]; });
  std::vector<std::int64_t> paths_up(graph.rows());
  for (const Row row : rows) {
    for (const Channel channel : graph.Cables(row)) {
      if (graph.usability(channel) == Usability::kGood && tiers[graph.To(channel)] > tiers[row]) {
        paths_up[row] += 1 + paths_up[graph.To(channel)];
      }
    }
  }
  std::erase_if(rows, [&](Row row) { return tiers[row] > 0; });
  std::ranges::stable_sort(rows, {},
                           [&](Row row) { return std::pair(-paths_up[row], graph.Hosts(row)); });
  return rows;
}

}  // namespace

std::vector<UpDownOrder> ProposeOrders(const Graph& graph, const std::vector<int>& tiers,
                                       std::size_t limit) {
  std::vector<UpDownOrder> orders;
  if (!tiers.empty()) {
    // Placing the highest tier first keeps every leaf-spine-leaf path of the tree legal.
    // Breadth-first order does not, once a cable is missing.
    const UpDownOrder roots = RootsOfTree(graph, tiers);
    for (std::size_t i = 0; i < std::min(limit, roots.size()); ++i) {
      UpDownOrder first = {roots[i]};
      first.insert(first.end(), roots.begin(), roots.end());
      orders.push_back(
          Grow(graph, WithAllRows(graph, first), [&](Row row, int) { return -tiers[row]; }));
    }
    return orders;
  }
  UpDownOrder roots = WithAllRows(graph, {});
  std::ranges::sort(roots, {}, [](Row row) { return std::pair(TieBreakHash(row, 0), row); });
  for (std::size_t i = 0; i < std::min<std::size_t>(limit, 2 * roots.size()); ++i) {
    // Orders alternate: breadth-first, then by most cables to the placed switches.
    const bool breadth_first = i % 2 == 0;
    orders.push_back(Grow(graph, WithAllRows(graph, {roots[i / 2]}),
                          [&](Row, int cables) { return breadth_first ? 0 : -cables; }));
  }
  return orders;
}

UpDownOrder RepairOrder(const Graph& graph, const UpDownOrder& order) {
  std::vector<std::int64_t> position(graph.rows(), graph.rows());
  for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = static_cast<std::int64_t>(i);
  return Grow(graph, WithAllRows(graph, order), [&](Row row, int) { return position[row]; });
}

UpDownOrder RowsOf(const Fabric& fabric, std::span<const Guid> order) {
  UpDownOrder rows;
  for (const Guid node : order) {
    if (const auto row = fabric.RowOf(node)) rows.push_back(*row);
  }
  return rows;
}

std::vector<Guid> GuidsOf(const Fabric& fabric, const UpDownOrder& order) {
  std::vector<Guid> guids;
  guids.reserve(order.size());
  for (const Row row : order) guids.push_back(fabric.switches()[row]);
  return guids;
}

}  // namespace mapperd::routing
