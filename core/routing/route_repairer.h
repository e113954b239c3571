// Repairs all the columns of a routing. It finds an up/down order, or ranks adapted from one, under
// which the working host routes can stay and all other routes can be fitted around them.
// column_repairer.h then repairs each column.
#pragma once

#include <optional>
#include <vector>

#include "core/routing/column_repairer.h"
#include "core/routing/up_down_order.h"

namespace mapperd::routing {

// A Routing whose columns and orders are indexed by the rows of a Graph.
struct RoutingState {
  std::vector<Column> columns;
  std::vector<Column> homes;
  UpDownOrder order;
  UpDownOrder home_order;
  Routing::Fit fit = Routing::Fit::kUpDown;
};

class RouteRepairer {
 public:
  // A route counts as working if none of its channels is worse than `worst_kept`.
  RouteRepairer(const Graph& graph, std::span<const Target> targets, Usability worst_kept)
      : graph_(graph), targets_(targets), worst_kept_(worst_kept) {}

  // Repairs the columns listed in `suspects`, under the state's order, which must still be valid.
  RoutingState RepairInOrder(RoutingState state, std::span<const std::uint32_t> suspects) const;

  // Like RepairInOrder(), for the columns that use a channel in `lost`. This is the fast path after
  // a fault. Nothing else may have changed since the last repair.
  RoutingState RepairAfterLoss(RoutingState state, std::span<const Channel> lost) const;

  // Repairs every column without moving any working host route. Returns nothing if it finds no
  // deadlock-free way to do so.
  std::optional<RoutingState> RepairKeepingRoutes(const RoutingState& state) const;

  // Like RepairKeepingRoutes(), but never fails. If the routes cannot be kept safely:
  //   - a kInherited routing keeps them anyway, and some missing routes may stay missing;
  //   - any other routing takes the best order, and the host routes that this order forbids move.
  RoutingState RepairForced(const RoutingState& state) const;

  // Whether any route works from a host to a host on another switch.
  bool CarriesTraffic(const RoutingState& state) const;

 private:
  TurnSet HostTurns(std::span<const Column> columns, Usability worst) const;
  std::vector<UpDownOrder> BestOrders(const RoutingState& state, const TurnSet& working) const;
  void CountLoad(const RoutingState& state, ColumnRepairer& repairer) const;
  // Returns whether every switch got a route to every target that cables connect it to.
  bool RepairColumns(RoutingState& state, const Ranks& ranks,
                     std::span<const std::uint32_t> suspects) const;
  std::optional<RoutingState> RepairAllColumns(RoutingState state, const UpDownOrder& order,
                                               const Ranks& ranks, Routing::Fit fit) const;

  const Graph& graph_;
  std::span<const Target> targets_;
  Usability worst_kept_;
};

}  // namespace mapperd::routing
