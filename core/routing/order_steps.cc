#include "core/routing/order_steps.h"

namespace mapperd::routing {
namespace {

std::vector<std::size_t> PositionsIn(const Graph& graph, const UpDownOrder& order) {
  std::vector<std::size_t> positions(graph.rows(), graph.rows());
  for (std::size_t i = 0; i < order.size(); ++i) positions[order[i]] = i;
  return positions;
}

UpDownOrder WithinLargestPart(const Graph& graph, UpDownOrder order) {
  const std::vector<Row> part = graph.Components(Usability::kGood);
  std::vector<std::size_t> sizes(graph.rows());
  for (const Row label : part) ++sizes[label];
  const auto largest = static_cast<Row>(std::ranges::max_element(sizes) - sizes.begin());
  std::erase_if(order, [&](Row row) { return part[row] != largest; });
  return order;
}

// `first`, followed by the other switches of `order`.
UpDownOrder StartingWith(const Graph& graph, UpDownOrder first, const UpDownOrder& order) {
  const std::vector<std::size_t> positions = PositionsIn(graph, first);
  for (const Row row : order) {
    if (positions[row] == graph.rows()) first.push_back(row);
  }
  return first;
}

// The neighbour of `start` on a shortest path of good links to `goal`. There must be such a path.
Row NextHopToward(const Graph& graph, Row start, Row goal) {
  std::vector<bool> seen(graph.rows());
  std::vector<Row> queue = {goal};
  seen[goal] = true;
  for (std::size_t i = 0;; ++i) {
    for (const Channel channel : graph.Cables(queue[i])) {
      const Row next = graph.To(channel);
      if (graph.usability(channel) != Usability::kGood || seen[next]) continue;
      if (next == start) return queue[i];
      seen[next] = true;
      queue.push_back(next);
    }
  }
}

// Whether every switch but the root has a good link to a switch that is earlier in both orders.
bool ShareASpanningTree(const Graph& graph, const UpDownOrder& one, const UpDownOrder& other) {
  const std::vector<std::size_t> a = PositionsIn(graph, one);
  const std::vector<std::size_t> b = PositionsIn(graph, other);
  return std::all_of(one.begin() + 1, one.end(), [&](Row row) {
    return std::ranges::any_of(graph.Cables(row), [&](Channel channel) {
      const Row next = graph.To(channel);
      return graph.usability(channel) == Usability::kGood && a[next] < a[row] && b[next] < b[row];
    });
  });
}

}  // namespace

std::optional<OrderStep> StepToward(const Graph& graph, const UpDownOrder& from,
                                    const UpDownOrder& to) {
  const UpDownOrder present = WithinLargestPart(graph, from);
  const UpDownOrder goal = WithinLargestPart(graph, to);
  if (present == goal) return std::nullopt;

  UpDownOrder next;
  if (present[0] != goal[0]) {
    next = StartingWith(graph, {NextHopToward(graph, present[0], goal[0])}, present);
  } else {
    for (UpDownOrder placed = goal;; placed.pop_back()) {
      next = StartingWith(graph, placed, present);
      if (placed.empty() || ShareASpanningTree(graph, present, next)) break;
    }
    if (next == present) return std::nullopt;
  }

  OrderStep step{.order = next == goal ? to : RepairOrder(graph, next)};
  const std::vector<std::size_t> before = PositionsIn(graph, present);
  const std::vector<std::size_t> after = PositionsIn(graph, next);
  for (const Row row : present) {
    for (const Channel channel : graph.Cables(row)) {
      const Row other = graph.To(channel);
      const bool joins_roots = row == present[0] && other == next[0];
      if (before[row] < before[other] && after[row] > after[other] && !joins_roots) {
        step.reversed.push_back(channel);
      }
    }
  }
  return step;
}

}  // namespace mapperd::routing
