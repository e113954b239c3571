#include "core/routing/route_repairer.h"

#include <numeric>

#include "core/routing/tree.h"

namespace mapperd::routing {
namespace {

using Fit = Routing::Fit;

constexpr std::size_t kFreshOrders = 8;
constexpr std::size_t kOrdersToBend = 3;
// Counting every route's load takes a millisecond at this size; beyond it a fault cannot wait.
constexpr std::size_t kFewEntries = 250'000;

// Gives the switches whose home can never work again, or that have none, their present entry.
Column Rehome(const Graph& graph, Arrivals& arrivals, const Column& home, const Column& column,
              Target target) {
  if (home == column) return home;
  arrivals.Find(*home, target, [](Row, Channel) { return true; });
  if (arrivals.failing().empty()) return SameColumn(home, column) ? column : home;
  Entries entries(graph.rows());
  for (Row row = 0; row < graph.rows(); ++row) {
    entries[row] = arrivals.Arrives(row) ? (*home)[row] : (*column)[row];
  }
  return ShareOrMakeColumn(column, std::move(entries));
}

}  // namespace

std::vector<std::uint32_t> EveryColumn(std::size_t count) {
  std::vector<std::uint32_t> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

Plan Fitter::InOrder(Plan plan, std::span<const std::uint32_t> suspects) const {
  Mend(plan, RanksOf(graph_, plan.order), suspects);
  return plan;
}

Plan Fitter::AfterLoss(Plan plan, std::span<const Channel> lost) const {
  const Ranks ranks = RanksOf(graph_, plan.order);
  Mender mender(graph_, ranks, worst_kept_);
  if (targets_.size() * graph_.rows() <= kFewEntries) CountLoad(plan, mender);
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    const auto is_taken = [&](Channel channel) {
      const Row row = graph_.To(graph_.Back(channel));
      return graph_.At(row, (*plan.columns[i])[row]) == channel;
    };
    if (std::ranges::none_of(lost, is_taken)) continue;
    plan.columns[i] = mender.MendLoss(plan.columns[i], *plan.homes[i], targets_[i], lost);
  }
  return plan;
}

std::optional<Plan> Fitter::Gently(const Plan& plan) const {
  const Turns working = HostTurns(plan.columns, worst_kept_);
  const std::vector<Order> orders = BestOrders(plan, working);
  const Ranks best = RanksOf(graph_, orders[0]);
  if (working.CountForbidden(best) == 0) return MendAll(plan, orders[0], best, Fit::kOrdered);

  const auto bend = [&](const Order& order, const Turns& turns) -> std::optional<Plan> {
    const Ranks ranks = Bend(RanksOf(graph_, order), turns);
    return ranks.has_loops ? std::nullopt : MendAll(plan, order, ranks, Fit::kBent);
  };
  // Every turn in use, so that nothing but the broken routes moves.
  if (auto bent = bend(MendOrder(graph_, plan.order), AllTurns(plan.columns))) return bent;
  // With a spanning tree's turns, every switch is sure to reach every other.
  for (std::size_t i = 0; i < std::min(orders.size(), kOrdersToBend); ++i) {
    Turns turns = working;
    turns.AddTree(orders[i]);
    if (auto bent = bend(orders[i], turns)) return bent;
  }
  return bend(orders[0], working);
}

Plan Fitter::Anyhow(const Plan& plan) const {
  if (auto gentle = Gently(plan)) return *std::move(gentle);
  Plan fitted = plan;
  fitted.order = BestOrders(plan, HostTurns(plan.columns, worst_kept_))[0];
  Ranks ranks = RanksOf(graph_, fitted.order);
  if (plan.fit == Fit::kInherited) {
    ranks = Bend(ranks, AllTurns(plan.columns));
  } else {
    fitted.fit = Fit::kOrdered;
  }
  Mend(fitted, ranks, EveryColumn(targets_.size()));
  return fitted;
}

bool Fitter::CarriesTraffic(const Plan& plan) const {
  Arrivals arrivals(graph_);
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    arrivals.Find(*plan.columns[i], targets_[i],
                  [&](Row, Channel channel) { return graph_.IsActive(channel); });
    if (std::ranges::count(arrivals.Carrying(*plan.columns[i], targets_[i]), true) > 1) return true;
  }
  return false;
}

Turns Fitter::HostTurns(std::span<const Column> columns, Use worst) const {
  Turns turns(graph_);
  Arrivals arrivals(graph_);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!targets_[i].is_host) continue;
    const Entries& entries = *columns[i];
    arrivals.Find(entries, targets_[i],
                  [&](Row, Channel channel) { return graph_.use(channel) <= worst; });
    const std::vector<bool> carrying = arrivals.Carrying(entries, targets_[i]);
    for (const Row row : arrivals.arriving()) {
      if (!carrying[row] || row == targets_[i].row) continue;
      const Channel in = graph_.At(row, entries[row]);
      if (graph_.To(in) != targets_[i].row) turns.Add(in, entries[graph_.To(in)]);
    }
  }
  return turns;
}

Turns Fitter::AllTurns(std::span<const Column> columns) const {
  Turns turns(graph_);
  for (const Column& column : columns) turns.AddAll(*column);
  return turns;
}

// Those first that forbid the fewest working turns, and then the fewest that the homes need.
std::vector<Order> Fitter::BestOrders(const Plan& plan, const Turns& working) const {
  std::vector<Order> orders;
  for (const Order* known : {&plan.order, &plan.home_order}) {
    if (!known->empty()) orders.push_back(MendOrder(graph_, *known));
  }
  // A change of order moves routes to switches, so an order that still serves stays.
  if (!orders.empty() && orders[0] == plan.order &&
      working.CountForbidden(RanksOf(graph_, plan.order)) == 0) {
    return {plan.order};
  }
  for (Order& order : ProposeOrders(graph_, Tiers(graph_), kFreshOrders)) {
    orders.push_back(std::move(order));
  }
  if (orders.empty()) return {Order()};

  const Turns at_home = HostTurns(plan.homes, Use::kDown);
  std::vector<std::tuple<std::size_t, std::size_t, std::size_t>> scores;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    const Ranks ranks = RanksOf(graph_, orders[i]);
    scores.emplace_back(working.CountForbidden(ranks), at_home.CountForbidden(ranks), i);
  }
  std::ranges::sort(scores);
  std::vector<Order> best;
  best.reserve(orders.size());
  for (const auto& score : scores) best.push_back(std::move(orders[std::get<2>(score)]));
  return best;
}

void Fitter::CountLoad(const Plan& plan, Mender& mender) const {
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].is_host) mender.CountLoad(*plan.columns[i], targets_[i]);
  }
}

bool Fitter::Mend(Plan& plan, const Ranks& ranks, std::span<const std::uint32_t> suspects) const {
  Mender mender(graph_, ranks, worst_kept_);
  // A new host's routes become its home, so they are worth the count at any size.
  const bool has_new_host = std::ranges::any_of(suspects, [&](std::uint32_t i) {
    return targets_[i].is_host && (*plan.columns[i])[targets_[i].row] != targets_[i].port;
  });
  if (has_new_host || targets_.size() * graph_.rows() <= kFewEntries) CountLoad(plan, mender);
  Arrivals arrivals(graph_);
  for (const std::uint32_t i : suspects) {
    plan.columns[i] = mender.Mend(plan.columns[i], *plan.homes[i], targets_[i]);
    plan.homes[i] = Rehome(graph_, arrivals, plan.homes[i], plan.columns[i], targets_[i]);
  }
  return !mender.met_impasse();
}

std::optional<Plan> Fitter::MendAll(Plan plan, const Order& order, const Ranks& ranks,
                                    Fit fit) const {
  plan.order = order;
  plan.fit = fit;
  if (!Mend(plan, ranks, EveryColumn(targets_.size()))) return std::nullopt;
  return plan;
}

}  // namespace mapperd::routing
