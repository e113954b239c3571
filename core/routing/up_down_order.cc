#include "core/routing/up_down_order.h"

#include <array>
#include <limits>
#include <numeric>
#include <queue>
#include <tuple>

namespace mapperd::routing {
namespace {

// Places switches one at a time, always the one with the least key among those that have a placed
// neighbour. `key(row, placed_cables)` may fall as more of the switch's cables lead to placed ones.
// Ties go first come, first served, so equal keys give breadth-first order.
template <typename Key>
Order Grow(const Graph& graph, const Order& roots, Key key) {
  constexpr std::array kLevels = {Use::kGood, Use::kLastResort};
  const std::array component = {graph.Components(kLevels[0]), graph.Components(kLevels[1])};
  std::array<std::vector<bool>, 2> started;
  started.fill(std::vector<bool>(graph.rows()));
  std::vector<Use> best_link(graph.rows(), Use::kNone);  // To a placed switch.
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
  std::size_t arrivals = 0;
  Order order;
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
      // Cables that are down count too: an absent switch keeps a place that suits its return.
      for (const Channel channel : graph.Cables(row)) {
        const Row next = graph.To(channel);
        if (placed[next]) continue;
        best_link[next] = std::min(best_link[next], graph.use(channel));
        const std::int64_t next_key = key(next, ++placed_cables[next]);
        if (std::exchange(waiting_at[next], next_key) != next_key)
          waiting.emplace(next_key, ++arrivals, next);
      }
    }
  }
  return order;
}

// `first`, then every row, so that each separate part of the fabric finds a root.
Order AndTheRest(const Graph& graph, Order first) {
  for (Row row = 0; row < graph.rows(); ++row) first.push_back(row);
  return first;
}

// The leaves, those first that have the most good ways up. Missing cables above the root outlaw
// good host routes; elsewhere they do not. Of equals, the root's own routes matter least where it
// has few hosts.
Order RootsOfTree(const Graph& graph, const std::vector<int>& tiers) {
  Order rows(graph.rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, std::greater<>(), [&](Row row) { return tiers[row]; });
  std::vector<std::int64_t> ways_up(graph.rows());
  for (const Row row : rows) {
    for (const Channel channel : graph.Cables(row)) {
      if (graph.use(channel) == Use::kGood && tiers[graph.To(channel)] > tiers[row]) {
        ways_up[row] += 1 + ways_up[graph.To(channel)];
      }
    }
  }
  std::erase_if(rows, [&](Row row) { return tiers[row] > 0; });
  std::ranges::stable_sort(rows, {},
                           [&](Row row) { return std::pair(-ways_up[row], graph.Hosts(row)); });
  return rows;
}

}  // namespace

std::vector<Order> ProposeOrders(const Graph& graph, const std::vector<int>& tiers,
                                 std::size_t most) {
  std::vector<Order> orders;
  if (!tiers.empty()) {
    // Highest tier first keeps every up-then-down path of the tree legal. Breadth-first order does
    // not, once a cable is missing.
    const Order roots = RootsOfTree(graph, tiers);
    for (std::size_t i = 0; i < std::min(most, roots.size()); ++i) {
      Order first = {roots[i]};
      first.insert(first.end(), roots.begin(), roots.end());
      orders.push_back(
          Grow(graph, AndTheRest(graph, first), [&](Row row, int) { return -tiers[row]; }));
    }
    return orders;
  }
  Order roots = AndTheRest(graph, {});
  std::ranges::sort(roots, {}, [](Row row) { return std::pair(Scatter(row, 0), row); });
  for (std::size_t i = 0; i < std::min<std::size_t>(most, 2 * roots.size()); ++i) {
    const bool breadth_first = i % 2 == 0;  // Otherwise the switch that is best tied in comes next.
    orders.push_back(Grow(graph, AndTheRest(graph, {roots[i / 2]}),
                          [&](Row, int cables) { return breadth_first ? 0 : -cables; }));
  }
  return orders;
}

Order MendOrder(const Graph& graph, const Order& order) {
  std::vector<std::int64_t> position(graph.rows(), graph.rows());
  for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = static_cast<std::int64_t>(i);
  return Grow(graph, AndTheRest(graph, order), [&](Row row, int) { return position[row]; });
}

Order RowsOf(const Fabric& fabric, std::span<const Guid> order) {
  Order rows;
  for (const Guid node : order) {
    if (const auto row = fabric.RowOf(node)) rows.push_back(*row);
  }
  return rows;
}

std::vector<Guid> GuidsOf(const Fabric& fabric, const Order& order) {
  std::vector<Guid> guids;
  guids.reserve(order.size());
  for (const Row row : order) guids.push_back(fabric.switches()[row]);
  return guids;
}

}  // namespace mapperd::routing
