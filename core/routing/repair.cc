#include "core/routing/repair.h"

#include <map>

#include "core/routing/routing_context.h"
#include "core/util/check.h"

namespace mapperd {
namespace {

using namespace routing;

// Routes lead to a switch port, whichever adapter is plugged in there. So an end port that is new
// at its switch port inherits the routes that led there, or else starts with none. Returns the
// columns of those end ports.
std::vector<std::uint32_t> InheritRoutes(const RoutingContext& before, const Routing& old,
                                         const RoutingContext& now, RoutingState& state) {
  const auto place = [](const RoutingContext& context, std::size_t i) {
    return std::tuple(context.fabric.switches()[context.targets[i].row], context.targets[i].port,
                      context.destinations[i].offset);
  };
  std::vector<std::uint32_t> moved_ports;
  for (std::uint32_t i = 0, j = 0; i < now.destinations.size(); ++i) {
    while (j < before.destinations.size() && before.destinations[j] < now.destinations[i]) ++j;
    if (j == before.destinations.size() || before.destinations[j] != now.destinations[i] ||
        place(before, j) != place(now, i)) {
      moved_ports.push_back(i);
    }
  }
  if (moved_ports.empty()) return moved_ports;

  std::map<decltype(place(now, 0)), std::size_t> led_to;
  for (std::size_t j = 0; j < before.destinations.size(); ++j) led_to[place(before, j)] = j;
  Routing inherited{.routes = {.switches = old.routes.switches}};
  for (const std::uint32_t i : moved_ports) {
    const auto found = led_to.find(place(now, i));
    if (found == led_to.end()) continue;
    inherited.routes.destinations.push_back(now.destinations[i]);
    inherited.routes.columns.push_back(old.routes.columns[found->second]);
    inherited.homes.push_back(old.homes[found->second]);
  }
  const RoutingState aligned = now.StateOf(inherited);
  for (const std::uint32_t i : moved_ports) {
    state.columns[i] = aligned.columns[i];
    state.homes[i] = aligned.homes[i];
  }
  return moved_ports;
}

// Returns the channels that can no longer keep their routes. Returns nothing if a link was gained,
// improved or forgotten, since that may affect any column.
std::optional<std::vector<Channel>> LostChannels(const RoutingContext& before,
                                                 const RoutingContext& now) {
  if (!std::ranges::equal(before.fabric.switches(), now.fabric.switches()) ||
      before.graph.stride() != now.graph.stride()) {
    return std::nullopt;
  }
  std::vector<Channel> lost;
  for (Channel channel = 0; channel < now.graph.channels(); ++channel) {
    const Usability was = before.graph.usability(channel);
    const Usability is = now.graph.usability(channel);
    if (was == Usability::kNone && is == Usability::kNone) continue;
    if (is < was || is == Usability::kNone ||
        before.graph.Back(channel) != now.graph.Back(channel)) {
      return std::nullopt;
    }
    if (is > was && is > Usability::kInHoldDown) lost.push_back(channel);
  }
  return lost;
}

}  // namespace

Routing Repair(const Map& current, const Map& next) {
  const RoutingContext before(current);
  const RoutingContext now(next);
  RoutingState state = now.StateOf(current.routing);
  const std::vector<std::uint32_t> moved_ports = InheritRoutes(before, current.routing, now, state);
  const std::optional<std::vector<Channel>> lost = LostChannels(before, now);
  if (lost && lost->empty() && moved_ports.empty()) return now.RoutingOf(std::move(state));

  const RouteRepairer repairer = now.Repairer();
  if (state.fit != Routing::Fit::kUpDown || RepairOrder(now.graph, state.order) != state.order) {
    return now.RoutingOf(repairer.RepairForced(state));
  }
  if (!lost) {
    return now.RoutingOf(repairer.RepairInOrder(std::move(state), Indices(now.targets.size())));
  }
  if (!moved_ports.empty()) state = repairer.RepairInOrder(std::move(state), moved_ports);
  return now.RoutingOf(repairer.RepairAfterLoss(std::move(state), *lost));
}

Routing RebalanceSwitches(const Map& map, const std::set<Guid>& switches) {
  const RoutingContext context(map);
  const RoutingState old = context.StateOf(map.routing);
  RoutingState state = old;
  const std::vector<Row> rows = RowsOf(map.fabric, std::vector(switches.begin(), switches.end()));
  const Column blank = MakeColumn(Entries(context.graph.rows(), kNoRoute));
  const auto without_rows = [&](Entries entries) {
    for (const Row row : rows) entries[row] = kNoRoute;
    return MakeColumn(std::move(entries));
  };
  for (std::size_t i = 0; i < state.columns.size(); ++i) {
    if (std::ranges::count(rows, context.targets[i].row) > 0) {
      state.columns[i] = state.homes[i] = blank;
      continue;
    }
    const bool is_home = state.columns[i] == state.homes[i];
    state.columns[i] = without_rows(*state.columns[i]);
    state.homes[i] = is_home ? state.columns[i] : without_rows(*state.homes[i]);
  }
  state = context.Repairer().RepairForced(state);
  // Columns that have come out unchanged go on being shared with the previous epoch.
  for (std::size_t i = 0; i < state.columns.size(); ++i) {
    const bool is_home = state.columns[i] == state.homes[i];
    if (SameColumn(state.columns[i], old.columns[i])) state.columns[i] = old.columns[i];
    if (is_home) {
      state.homes[i] = state.columns[i];
    } else if (SameColumn(state.homes[i], old.homes[i])) {
      state.homes[i] = old.homes[i];
    }
  }
  return context.RoutingOf(std::move(state));
}

Routing AdoptRoutes(const Map& map, const Routing& wanted) {
  MAPPERD_CHECK(IsAligned(map.routing.routes, map.fabric));
  const RoutingContext context(map);
  RoutingState state = context.StateOf(wanted);
  for (std::size_t i = 0; i < state.columns.size(); ++i) {
    if (!wanted.routes.IndexOf(context.destinations[i])) {
      state.columns[i] = map.routing.routes.columns[i];
    }
  }
  state.homes = state.columns;
  state.home_order = state.order;
  return context.RoutingOf(context.Repairer(Usability::kGood).RepairForced(state));
}

std::optional<Routing> Adopt(const Map& map, const Routes& found) {
  const RoutingContext context(map);
  const RouteRepairer repairer = context.Repairer();
  const Routing& own = map.routing;
  RoutingState state = context.StateOf({.routes = found,
                                        .homes = found.columns,
                                        .order = own.order,
                                        .home_order = own.home_order,
                                        .fit = Routing::Fit::kInherited});
  if (!repairer.CarriesTraffic(state)) return std::nullopt;
  state = repairer.RepairForced(state);
  state.homes = state.columns;
  for (std::size_t i = 0; i < own.homes.size(); ++i) {
    if (!SameColumn(state.columns[i], own.routes.columns[i])) continue;
    state.columns[i] = own.routes.columns[i];
    state.homes[i] = own.homes[i];
  }
  return context.RoutingOf(std::move(state));
}

std::optional<Routing> KeepWorkingRoutes(const Map& map, const Routes& held, Keep keep) {
  const RoutingContext context(map);
  const Graph& graph = context.graph;
  const Routes aligned = Align(held, map.fabric);
  RoutingState state = context.StateOf(map.routing);
  Reachability working(graph);
  Reachability at_home(graph);
  bool differs = false;
  for (std::size_t i = 0; i < state.columns.size(); ++i) {
    const Entries& found = *aligned.columns[i];
    Entries entries = *state.columns[i];
    if (!context.targets[i].is_host || SameEntries(found, entries)) continue;
    working.Compute(found, context.targets[i], [&](Row, Channel channel) {
      return graph.usability(channel) <= Usability::kInHoldDown;
    });
    at_home.Compute(entries, context.targets[i],
                    [&](Row row, Channel) { return entries[row] == (*state.homes[i])[row]; });
    const std::vector<bool> carrying = working.CarryingHostTraffic(found, context.targets[i]);
    for (Row row = 0; row < graph.rows(); ++row) {
      if (carrying[row] && (keep == Keep::kAll || !at_home.Reaches(row))) entries[row] = found[row];
    }
    differs |= !SameEntries(entries, *state.columns[i]);
    state.columns[i] = ShareOrMakeColumn(state.columns[i], std::move(entries));
  }
  if (!differs) return std::nullopt;
  const RouteRepairer repairer = context.Repairer();
  std::optional<RoutingState> kept = state.fit == Routing::Fit::kInherited
                                         ? repairer.RepairForced(state)
                                         : repairer.RepairKeepingRoutes(state);
  if (!kept) return std::nullopt;
  return context.RoutingOf(*std::move(kept));
}

}  // namespace mapperd
