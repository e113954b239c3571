#include "core/routing/homes.h"

#include "core/routing/fat_tree.h"
#include "core/routing/order_steps.h"
#include "core/routing/routing_context.h"
#include "core/routing/waves.h"

namespace mapperd {
namespace {

using namespace routing;

// For routes that are in no up/down order, new orders are tried until the trials have routed this
// many entries in all.
constexpr std::size_t kEntriesToTry = 10'000'000;
constexpr std::size_t kMaxOrdersToTry = 128;

// The routings that bring one map's routes nearer to their homes.
class WayHome {
 public:
  explicit WayHome(const Map& map)
      : map_(map),
        context_(map),
        graph_(context_.graph),
        state_(context_.StateOf(map.routing)),
        is_ordered_(state_.fit == Routing::Fit::kUpDown),
        in_present_order_(state_) {
    const std::vector<std::uint32_t> changed = RestoreLegalHomes(in_present_order_);
    RoutingState all = state_;
    for (const std::uint32_t i : RestoreHomes(all, [](const Entries&, Row) { return true; })) {
      is_order_in_the_way_ |=
          !is_ordered_ || (context_.targets[i].is_host &&
                           !SameColumn(all.columns[i], in_present_order_.columns[i]));
    }
    if (!is_ordered_) {
      in_present_order_ = state_;
    } else if (!changed.empty()) {
      in_present_order_ = context_.Repairer().RepairInOrder(std::move(in_present_order_), changed);
    }
  }

  Routing InPresentOrder() const { return context_.RoutingOf(in_present_order_); }

  std::optional<HomeStep> Step() const {
    if (is_order_in_the_way_) {
      const std::optional<RoutingState> all = WithAllHomes();
      if (all && DropsNothing(state_, *all)) return HomeStep{context_.RoutingOf(*all)};
      if (std::optional<HomeStep> step = StepTowardHomeOrder()) return step;
    }
    if (std::ranges::equal(in_present_order_.columns, state_.columns, SameColumn) ||
        !DropsNothing(state_, in_present_order_)) {
      return std::nullopt;
    }
    return HomeStep{InPresentOrder()};
  }

  Routing Nearest() const { return context_.RoutingOf(NearestState()); }

  std::uint64_t CountStranded() const {
    if (!is_order_in_the_way_ || !IsSettled()) return 0;
    const std::uint64_t possible = CountAtHome(NearestState());
    return possible - std::min(possible, CountAtHome(state_));
  }

 private:
  // Restores each route whose home reaches the target over good links that `accept(home, row)`
  // allows. Returns the columns that change.
  template <typename Accept>
  std::vector<std::uint32_t> RestoreHomes(RoutingState& state, Accept accept) const {
    std::vector<std::uint32_t> changed;
    Reachability reachability(graph_);
    for (std::uint32_t i = 0; i < state.columns.size(); ++i) {
      if (state.columns[i] == state.homes[i]) continue;
      const Entries& home = *state.homes[i];
      reachability.Compute(home, context_.targets[i], [&](Row row, Channel channel) {
        return graph_.usability(channel) == Usability::kGood && accept(home, row);
      });
      Entries entries = *state.columns[i];
      for (const Row row : reachability.reaching()) entries[row] = home[row];
      if (SameEntries(entries, *state.columns[i])) continue;
      state.columns[i] = ShareOrMakeColumn(state.homes[i], std::move(entries));
      changed.push_back(i);
    }
    return changed;
  }

  std::vector<std::uint32_t> RestoreLegalHomes(RoutingState& state) const {
    const Ranks ranks = RanksOf(graph_, state.order);
    return RestoreHomes(state, [&](const Entries& home, Row row) {
      return !TurnsIllegally(graph_, ranks, home, row);
    });
  }

  // The number of routes between hosts that work and are at home.
  std::uint64_t CountAtHome(const RoutingState& state) const {
    std::uint64_t count = 0;
    Reachability at_home(graph_);
    for (std::size_t i = 0; i < state.columns.size(); ++i) {
      if (!context_.targets[i].is_host || context_.destinations[i].offset > 0) continue;
      const Entries& entries = *state.columns[i];
      at_home.Compute(entries, context_.targets[i], [&](Row row, Channel channel) {
        return graph_.IsUp(channel) && entries[row] == (*state.homes[i])[row];
      });
      for (const Row row : at_home.reaching()) count += graph_.Hosts(row);
    }
    return count;
  }

  // Whether no link is about to become good.
  bool IsSettled() const {
    return std::ranges::none_of(Indices(graph_.channels()), [&](Channel channel) {
      return graph_.usability(channel) == Usability::kInHoldDown ||
             graph_.usability(channel) == Usability::kLastResort;
    });
  }

  bool DropsNothing(const RoutingState& from, const RoutingState& to) const {
    return PlanWaves(map_.fabric, context_.RoutingOf(from).routes, context_.RoutingOf(to)).paused ==
           0;
  }

  // Every route whose home is good goes home, under whatever ranks allow that. Returns nothing if
  // there are no such ranks, or if that gains nothing.
  std::optional<RoutingState> WithAllHomes() const {
    RoutingState all = state_;
    RestoreHomes(all, [](const Entries&, Row) { return true; });
    std::optional<RoutingState> repaired = context_.Repairer().RepairKeepingRoutes(all);
    if (!repaired || std::ranges::equal(repaired->columns, state_.columns, SameColumn)) {
      return std::nullopt;
    }
    const bool gains = repaired->fit < state_.fit || CountAtHome(*repaired) > CountAtHome(state_);
    return gains ? repaired : std::nullopt;
  }

  // Returns `state` in `order`, with every home that this order allows.
  RoutingState InOrder(RoutingState state, const UpDownOrder& order) const {
    state.order = order;
    state.fit = Routing::Fit::kUpDown;
    RestoreLegalHomes(state);
    return context_.Repairer().RepairInOrder(std::move(state), Indices(context_.targets.size()));
  }

  // Returns nothing unless the order of the homes lets more routes be at home than the present one.
  std::optional<RoutingState> InHomeOrder() const {
    const UpDownOrder order = RepairOrder(graph_, state_.home_order);
    if (state_.fit == Routing::Fit::kInherited || (is_ordered_ && order == state_.order)) {
      return std::nullopt;
    }
    RoutingState state = InOrder(state_, order);
    if (CountAtHome(state) <= CountAtHome(in_present_order_)) return std::nullopt;
    return state;
  }

  RoutingState NearestState() const {
    if (!is_order_in_the_way_) return in_present_order_;
    if (std::optional<RoutingState> all = WithAllHomes()) return *std::move(all);
    return InHomeOrder().value_or(in_present_order_);
  }

  std::optional<HomeStep> StepTowardHomeOrder() const {
    const std::optional<RoutingState> goal = IsSettled() ? InHomeOrder() : std::nullopt;
    if (!goal) return std::nullopt;
    if (DropsNothing(state_, *goal)) return HomeStep{context_.RoutingOf(*goal)};
    const std::optional<RoutingState> next =
        is_ordered_ ? StepBetweenOrders(goal->order) : EnterSomeOrder();
    if (!next) return std::nullopt;
    return HomeStep{context_.RoutingOf(*next), /*is_detour=*/true};
  }

  // Takes the next order if the routes allow that. Otherwise it stays in the present order, and
  // moves the routes that the next order forbids off the links whose direction will turn round.
  std::optional<RoutingState> StepBetweenOrders(const UpDownOrder& goal) const {
    const std::optional<OrderStep> step = StepToward(graph_, state_.order, goal);
    if (!step) return std::nullopt;
    if (RoutingState next = InOrder(state_, step->order); DropsNothing(state_, next)) return next;

    Graph without_reversed = graph_;
    for (const Channel channel : step->reversed) {
      without_reversed.Demote(channel, Usability::kDrained);
    }
    const Ranks ranks = RanksOf(graph_, step->order);
    const std::vector<Row> rows = Indices(graph_.rows());
    std::vector<std::uint32_t> forbidden = Indices(context_.targets.size());
    std::erase_if(forbidden, [&](std::uint32_t i) {
      return std::ranges::none_of(
          rows, [&](Row row) { return TurnsIllegally(graph_, ranks, *state_.columns[i], row); });
    });
    RoutingState detour = RouteRepairer(without_reversed, context_.targets, Usability::kInHoldDown)
                              .RepairInOrder(state_, forbidden);
    if (!DropsNothing(state_, detour) || !DropsNothing(detour, InOrder(detour, step->order))) {
      return std::nullopt;
    }
    return detour;
  }

  // For routes that are in no up/down order. From any order there is a way to that of the homes.
  std::optional<RoutingState> EnterSomeOrder() const {
    const std::size_t limit = std::clamp<std::size_t>(
        kEntriesToTry / (context_.targets.size() * graph_.rows()), 1, kMaxOrdersToTry);
    std::vector<UpDownOrder> orders = ProposeOrders(graph_, Tiers(graph_), limit);
    orders.insert(orders.begin(), RepairOrder(graph_, state_.order));
    for (const UpDownOrder& order : orders) {
      if (RoutingState next = InOrder(state_, order); DropsNothing(state_, next)) return next;
    }
    return std::nullopt;
  }

  const Map& map_;
  const RoutingContext context_;
  const Graph& graph_;
  const RoutingState state_;
  const bool is_ordered_;
  RoutingState in_present_order_;     // With the homes that need no other ranks.
  bool is_order_in_the_way_ = false;  // Other ranks would let more routes go home.
};

bool IsAllAtHome(const Map& map) {
  return map.routing.homes.empty() || map.routing.homes == map.routing.routes.columns;
}

}  // namespace

std::optional<HomeStep> StepHome(const Map& map) {
  return IsAllAtHome(map) ? std::nullopt : WayHome(map).Step();
}

Routing RestoreHomeRoutes(const Map& map, Reorder reorder) {
  if (IsAllAtHome(map)) return map.routing;
  const WayHome way(map);
  return reorder == Reorder::kIfNeeded ? way.Nearest() : way.InPresentOrder();
}

std::uint64_t CountStrandedRoutes(const Map& map) {
  return IsAllAtHome(map) ? 0 : WayHome(map).CountStranded();
}

Routing WithHomesOf(const Map& map, const Map& source) {
  const RoutingContext context(map);
  const RoutingState wanted = context.StateOf(source.routing);
  RoutingState state = context.StateOf(map.routing);
  for (std::size_t i = 0; i < state.homes.size(); ++i) {
    if (!source.routing.routes.IndexOf(context.destinations[i])) continue;
    state.homes[i] = ShareOrMakeColumn(state.columns[i], *wanted.homes[i]);
  }
  state.home_order = wanted.home_order;
  return context.RoutingOf(std::move(state));
}

}  // namespace mapperd
