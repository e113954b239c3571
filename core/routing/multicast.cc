#include "core/routing/multicast.h"

#include "core/routing/fat_tree.h"
#include "core/routing/ranks.h"
#include "core/routing/spanning_trees.h"

namespace mapperd {
namespace routing {
namespace {

// Each trial sorts the channel dependency graph (CDG) anew. A search ends after this many possible
// turns in all, which allows about 40 trials on 1,600 switches and every candidate on 200.
constexpr std::size_t kTreeSearchSteps = 100'000'000;
constexpr std::size_t kFewestTreeTrials = 32;
constexpr std::size_t kOrdersForTrees = 2;  // New orders, besides the one that is given.

// Tries trees one by one. It admits each that closes no credit loop with the unicast routes and the
// trees admitted before it.
class TreeSearch {
 public:
  TreeSearch(const Graph& graph, std::span<const Column> columns, const UpDownOrder& order)
      : graph_(graph),
        columns_(columns),
        order_(order),
        preferred_(RanksOf(graph, order)),
        turns_(graph, columns),
        lowest_rank_(LowestRank(turns_)),
        trials_left_(std::max(kFewestTreeTrials,
                              kTreeSearchSteps / (graph.channels() * graph.stride() + 1))) {}

  // Admits all of `trees`, or none.
  bool Admit(std::span<const MulticastTree> trees) {
    if (trials_left_ == 0) return false;
    --trials_left_;
    TurnSet turns = turns_;
    for (const MulticastTree& tree : trees) AddTurns(tree, turns);
    if (LowestRank(turns) != lowest_rank_) return false;
    turns_ = std::move(turns);
    admitted_.insert(admitted_.end(), trees.begin(), trees.end());
    return true;
  }

  // Returns safe trees, some of which may be equal, or nothing if it finds none.
  std::optional<TreeArray> Run(std::span<const Target> targets) {
    if (!TryOrder(order_) && !TryNewOrders() && !TryRoutes(targets)) return std::nullopt;
    TreeArray trees;
    for (std::size_t i = 0; i < trees.size(); ++i) trees[i] = admitted_[i % admitted_.size()];
    return trees;
  }

 private:
  // Ranks are handed out downward, and the channels of a credit loop share one. So the lowest rank
  // rises exactly when a loop forms or grows.
  Rank LowestRank(const TurnSet& turns) const {
    const Ranks ranks = RanksAllowing(preferred_, turns);
    return ranks.of.empty() ? 0 : std::ranges::min(ranks.of);
  }

  void AddTurns(const MulticastTree& tree, TurnSet& turns) const {
    std::vector<std::vector<PortNum>> ports(tree.size());
    for (Row row = 0; row < tree.size(); ++row) {
      if (!tree[row].exists()) continue;
      ports[row].push_back(tree[row].port);
      ports[tree[row].parent].push_back(tree[row].parent_port);
    }
    for (Row row = 0; row < tree.size(); ++row) {
      for (const PortNum in : ports[row]) {
        for (const PortNum out : ports[row]) {
          if (in != out) turns.Add(graph_.Back(graph_.At(row, in)), out);
        }
      }
    }
  }

  bool Try(const MulticastTree& tree) {
    if (std::ranges::count(tried_, tree) > 0) return false;
    tried_.push_back(tree);
    return Admit({&tree, 1});
  }

  bool TryOrder(const UpDownOrder& order) {
    const TreeArray trees = SpreadTrees(graph_, order);
    if (Admit(trees)) return true;
    for (const MulticastTree& tree : trees) Try(tree);
    return !admitted_.empty() || Try(EarliestNeighbourTree(graph_, order));
  }

  bool TryNewOrders() {
    return std::ranges::any_of(ProposeOrders(graph_, Tiers(graph_), kOrdersForTrees),
                               [&](const UpDownOrder& order) { return TryOrder(order); });
  }

  // If the routes follow any up/down order, those to its first switch form a safe tree.
  bool TryRoutes(std::span<const Target> targets) {
    std::vector<std::uint32_t> to_switches = Indices(targets.size());
    std::erase_if(to_switches, [&](std::uint32_t i) { return targets[i].port != PortNum{0}; });
    std::ranges::sort(to_switches, {}, [&](std::uint32_t i) {
      return std::pair(TieBreakHash(targets[i].row, 0), i);
    });
    const MulticastTree elsewhere = EarliestNeighbourTree(graph_, order_);
    for (const std::uint32_t i : to_switches) {
      if (trials_left_ == 0) break;
      const auto tree = TreeOfRoutes(graph_, *columns_[i], targets[i], elsewhere);
      if (tree && Try(*tree)) return true;
    }
    return false;
  }

  const Graph& graph_;
  std::span<const Column> columns_;
  const UpDownOrder& order_;
  const Ranks preferred_;
  TurnSet turns_;
  const Rank lowest_rank_;
  std::size_t trials_left_;
  std::vector<MulticastTree> tried_;
  std::vector<MulticastTree> admitted_;
};

// With no safe tree, a complete one is the lesser evil: without multicast, IPoIB stops at once.
ChosenTrees FoundOrSpread(const Fabric& fabric, const Graph& graph, const UpDownOrder& order,
                          const std::optional<TreeArray>& found) {
  return {.trees = {.switches = {fabric.switches().begin(), fabric.switches().end()},
                    .trees = found ? *found : SpreadTrees(graph, order)},
          .is_safe = found.has_value()};
}

// Like TargetsOf(), for any destinations. A port that the fabric lacks gets kNoRoute.
std::vector<Target> KnownTargets(const Map& map) {
  std::vector<Target> targets;
  for (const Destination& destination : map.routing.routes.destinations) {
    const EndPort* end = map.fabric.FindEndPort(destination.port);
    targets.push_back(end && end->row ? Target{*end->row, end->switch_port} : Target{0, kNoRoute});
  }
  return targets;
}

// Routes do not say which links are drained or in hold-down, but no route uses such a link.
void DrainUnusedLinks(Map& map) {
  const Graph graph(map.fabric);
  std::vector<std::uint8_t> used(graph.channels());
  for (const Column& column : map.routing.routes.columns) {
    for (Row row = 0; row < graph.rows(); ++row) used[graph.At(row, (*column)[row])] = 1;
  }
  for (Row row = 0; row < graph.rows(); ++row) {
    for (const Channel channel : graph.Cables(row)) {
      if (used[channel] != 0 || used[graph.Back(channel)] != 0) continue;
      map.policy.drained_links.insert({map.fabric.switches()[row], graph.PortOf(row, channel)});
    }
  }
}

}  // namespace

bool HasSafeMulticastTree(const Graph& graph, std::span<const Target> targets,
                          std::span<const Column> columns, const UpDownOrder& order) {
  return TreeSearch(graph, columns, order).Run(targets).has_value();
}

}  // namespace routing

ChosenTrees ChooseMulticastTrees(const Map& map) {
  using namespace routing;
  const Graph graph(map);
  const Routes& routes = map.routing.routes;
  UpDownOrder order = RowsOf(map.fabric, map.routing.order);
  if (map.routing.fit == Routing::Fit::kUpDown && order.size() == graph.rows()) {
    return FoundOrSpread(map.fabric, graph, order, SpreadTrees(graph, order));
  }
  order = RepairOrder(graph, order);
  TreeSearch search(graph, routes.columns, order);
  return FoundOrSpread(map.fabric, graph, order, search.Run(KnownTargets(map)));
}

ChosenTrees FitMulticastTrees(Map map, const MulticastTrees& current) {
  using namespace routing;
  Routes& routes = map.routing.routes;
  // The columns of absent ports stay, since packets may still follow them.
  routes = Align(routes, map.fabric.switches(), routes.destinations);
  DrainUnusedLinks(map);
  const Graph graph(map);
  const std::vector<UpDownOrder> orders = ProposeOrders(graph, Tiers(graph), 1);
  if (orders.empty()) return {};
  TreeSearch search(graph, routes.columns, orders[0]);
  const auto is_complete = [&](const MulticastTree& tree) { return IsComplete(graph, tree); };
  if (std::ranges::equal(current.switches, map.fabric.switches()) &&
      std::ranges::all_of(current.trees, is_complete) && search.Admit(current.trees)) {
    return {current};
  }
  return FoundOrSpread(map.fabric, graph, orders[0], search.Run(KnownTargets(map)));
}

}  // namespace mapperd
