// Fits wanted routes to a fabric: finds an order, and if need be ranks bent from it, under which
// the working host routes stay and everything else can be routed around them.
#pragma once

#include <optional>
#include <vector>

#include "core/routing/column_repairer.h"
#include "core/routing/up_down_order.h"

namespace mapperd::routing {

// A routing in the router's own terms, aligned with a graph.
struct Plan {
  std::vector<Column> columns;
  std::vector<Column> homes;
  Order order;
  Order home_order;
  Routing::Fit fit = Routing::Fit::kOrdered;
};

class Fitter {
 public:
  // Routes over channels no worse than `worst_kept` count as working.
  Fitter(const Graph& graph, std::span<const Target> targets, Use worst_kept)
      : graph_(graph), targets_(targets), worst_kept_(worst_kept) {}

  // Mends the columns listed in `suspects` within the plan's order, which must hold.
  Plan InOrder(Plan plan, std::span<const std::uint32_t> suspects) const;

  // Likewise for the columns that cross `lost`, if nothing else has changed since the last fitting.
  Plan AfterLoss(Plan plan, std::span<const Channel> lost) const;

  // Mends every column, moving no working host route. Fails if it finds no way to.
  std::optional<Plan> Gently(const Plan& plan) const;

  // Never fails. An inherited plan keeps its routes, and may be left with some missing. Any other
  // has the working host routes moved that the best order forbids.
  Plan Anyhow(const Plan& plan) const;

  // Whether any host's route to another switch works.
  bool CarriesTraffic(const Plan& plan) const;

 private:
  Turns HostTurns(std::span<const Column> columns, Use worst) const;
  Turns AllTurns(std::span<const Column> columns) const;
  std::vector<Order> BestOrders(const Plan& plan, const Turns& working) const;
  void CountLoad(const Plan& plan, Mender& mender) const;
  // Returns whether every switch got every route that it should.
  bool Mend(Plan& plan, const Ranks& ranks, std::span<const std::uint32_t> suspects) const;
  std::optional<Plan> MendAll(Plan plan, const Order& order, const Ranks& ranks,
                              Routing::Fit fit) const;

  const Graph& graph_;
  std::span<const Target> targets_;
  Use worst_kept_;
};

// 0, 1, ... `count` - 1.
std::vector<std::uint32_t> EveryColumn(std::size_t count);

}  // namespace mapperd::routing
