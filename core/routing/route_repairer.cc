#include "core/routing/route_repairer.h"

#include "core/routing/fat_tree.h"
#include "core/routing/multicast.h"

namespace mapperd::routing {
namespace {

using Fit = Routing::Fit;

// How many new orders compete with the known ones, and how many of the best get ranks fitted.
constexpr std::size_t kFreshOrders = 8;
constexpr std::size_t kOrdersToAdapt = 3;
// The most LFT entries for which a repair first counts the load of every route. The count takes a
// millisecond at this size, and a fault cannot wait longer.
constexpr std::size_t kFewEntries = 250'000;

// Returns the updated home of a column. A switch whose home route can never work again, or that has
// none, takes its present entry as its home.
Column UpdatedHome(const Graph& graph, Reachability& reachability, const Column& home,
                   const Column& column, Target target) {
  if (home == column) return home;
  reachability.Compute(*home, target, [](Row, Channel) { return true; });
  if (reachability.failing().empty()) return SameColumn(home, column) ? column : home;
  Entries entries(graph.rows());
  for (Row row = 0; row < graph.rows(); ++row) {
    entries[row] = reachability.Reaches(row) ? (*home)[row] : (*column)[row];
  }
  return ShareOrMakeColumn(column, std::move(entries));
}

}  // namespace

RoutingState RouteRepairer::RepairInOrder(RoutingState state,
                                          std::span<const std::uint32_t> suspects) const {
  RepairColumns(state, RanksOf(graph_, state.order), suspects);
  return state;
}

RoutingState RouteRepairer::RepairAfterLoss(RoutingState state,
                                            std::span<const Channel> lost) const {
  const Ranks ranks = RanksOf(graph_, state.order);
  ColumnRepairer repairer(graph_, ranks, worst_kept_);
  if (targets_.size() * graph_.rows() <= kFewEntries) CountLoad(state, repairer);
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    const auto is_taken = [&](Channel channel) {
      const Row row = graph_.To(graph_.Back(channel));
      return graph_.At(row, (*state.columns[i])[row]) == channel;
    };
    if (std::ranges::none_of(lost, is_taken)) continue;
    state.columns[i] =
        repairer.RepairAfterLoss(state.columns[i], *state.homes[i], targets_[i], lost);
  }
  return state;
}

std::optional<RoutingState> RouteRepairer::RepairKeepingRoutes(const RoutingState& state) const {
  const TurnSet working = HostTurns(state.columns, worst_kept_);
  const std::vector<UpDownOrder> orders = BestOrders(state, working);
  const Ranks best = RanksOf(graph_, orders[0]);
  if (working.CountForbidden(best) == 0) {
    return RepairAllColumns(state, orders[0], best, Fit::kUpDown);
  }

  const auto try_ranks_for = [&](const UpDownOrder& order,
                                 const TurnSet& turns) -> std::optional<RoutingState> {
    const Ranks ranks = RanksAllowing(RanksOf(graph_, order), turns);
    if (ranks.has_loops) return std::nullopt;
    auto repaired = RepairAllColumns(state, order, ranks, Fit::kAcyclic);
    if (repaired && !HasSafeMulticastTree(graph_, targets_, repaired->columns, order)) {
      return std::nullopt;
    }
    return repaired;
  };
  // First allow every turn in use, so that only the broken routes move.
  const UpDownOrder current = RepairOrder(graph_, state.order);
  if (auto repaired = try_ranks_for(current, TurnSet(graph_, state.columns))) return repaired;
  // Then allow the working host turns and those of a spanning tree, which guarantees that every
  // switch reaches every other.
  for (std::size_t i = 0; i < std::min(orders.size(), kOrdersToAdapt); ++i) {
    TurnSet turns = working;
    turns.AddTree(orders[i]);
    if (auto repaired = try_ranks_for(orders[i], turns)) return repaired;
  }
  return try_ranks_for(orders[0], working);
}

RoutingState RouteRepairer::RepairForced(const RoutingState& state) const {
  if (auto kept = RepairKeepingRoutes(state)) return *std::move(kept);
  RoutingState repaired = state;
  repaired.order = BestOrders(state, HostTurns(state.columns, worst_kept_))[0];
  Ranks ranks = RanksOf(graph_, repaired.order);
  if (state.fit == Fit::kInherited) {
    ranks = RanksAllowing(ranks, TurnSet(graph_, state.columns));
  } else {
    repaired.fit = Fit::kUpDown;
  }
  RepairColumns(repaired, ranks, Indices(targets_.size()));
  return repaired;
}

bool RouteRepairer::CarriesTraffic(const RoutingState& state) const {
  Reachability reachability(graph_);
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    reachability.Compute(*state.columns[i], targets_[i],
                         [&](Row, Channel channel) { return graph_.IsActive(channel); });
    const auto carrying = reachability.CarryingHostTraffic(*state.columns[i], targets_[i]);
    if (std::ranges::count(carrying, true) > 1) return true;
  }
  return false;
}

TurnSet RouteRepairer::HostTurns(std::span<const Column> columns, Usability worst) const {
  TurnSet turns(graph_);
  Reachability reachability(graph_);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!targets_[i].is_host) continue;
    const Entries& entries = *columns[i];
    reachability.Compute(entries, targets_[i],
                         [&](Row, Channel channel) { return graph_.usability(channel) <= worst; });
    const std::vector<bool> carrying = reachability.CarryingHostTraffic(entries, targets_[i]);
    for (const Row row : reachability.reaching()) {
      if (!carrying[row] || row == targets_[i].row) continue;
      const Channel in = graph_.At(row, entries[row]);
      if (graph_.To(in) != targets_[i].row) turns.Add(in, entries[graph_.To(in)]);
    }
  }
  return turns;
}

// Returns candidate orders, best first. The best forbids the fewest working turns, and then the
// fewest turns that the homes need.
std::vector<UpDownOrder> RouteRepairer::BestOrders(const RoutingState& state,
                                                   const TurnSet& working) const {
  std::vector<UpDownOrder> orders;
  for (const UpDownOrder* known : {&state.order, &state.home_order}) {
    if (!known->empty()) orders.push_back(RepairOrder(graph_, *known));
  }
  // A change of order moves the routes to switches, so keep an order that still works.
  if (!orders.empty() && orders[0] == state.order &&
      working.CountForbidden(RanksOf(graph_, state.order)) == 0) {
    return {state.order};
  }
  std::ranges::move(ProposeOrders(graph_, Tiers(graph_), kFreshOrders), std::back_inserter(orders));
  if (orders.empty()) return {UpDownOrder()};

  const TurnSet at_home = HostTurns(state.homes, Usability::kDown);
  std::vector<std::tuple<std::size_t, std::size_t, std::size_t>> scores;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    const Ranks ranks = RanksOf(graph_, orders[i]);
    scores.emplace_back(working.CountForbidden(ranks), at_home.CountForbidden(ranks), i);
  }
  std::ranges::sort(scores);
  std::vector<UpDownOrder> best;
  best.reserve(orders.size());
  for (const auto& score : scores) best.push_back(std::move(orders[std::get<2>(score)]));
  return best;
}

void RouteRepairer::CountLoad(const RoutingState& state, ColumnRepairer& repairer) const {
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].is_host) repairer.CountLoad(*state.columns[i], targets_[i]);
  }
}

bool RouteRepairer::RepairColumns(RoutingState& state, const Ranks& ranks,
                                  std::span<const std::uint32_t> suspects) const {
  ColumnRepairer repairer(graph_, ranks, worst_kept_);
  // A new host's routes become its home, so counting the load is worthwhile at any size.
  const bool has_new_host = std::ranges::any_of(suspects, [&](std::uint32_t i) {
    return targets_[i].is_host && (*state.columns[i])[targets_[i].row] != targets_[i].port;
  });
  if (has_new_host || targets_.size() * graph_.rows() <= kFewEntries) CountLoad(state, repairer);
  Reachability reachability(graph_);
  for (const std::uint32_t i : suspects) {
    state.columns[i] = repairer.Repair(state.columns[i], *state.homes[i], targets_[i]);
    state.homes[i] =
        UpdatedHome(graph_, reachability, state.homes[i], state.columns[i], targets_[i]);
  }
  return !repairer.left_unrouted();
}

std::optional<RoutingState> RouteRepairer::RepairAllColumns(RoutingState state,
                                                            const UpDownOrder& order,
                                                            const Ranks& ranks, Fit fit) const {
  state.order = order;
  state.fit = fit;
  if (!RepairColumns(state, ranks, Indices(targets_.size()))) return std::nullopt;
  return state;
}

}  // namespace mapperd::routing
