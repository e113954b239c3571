#include "core/routing/repair.h"

#include <map>

#include "core/routing/route_repairer.h"

namespace mapperd {
namespace {

using namespace routing;

// A map's fabric in the router's terms.
struct Ground {
  explicit Ground(const Map& map)
      : fabric(map.fabric),
        graph(map),
        destinations(DestinationsOf(fabric)),
        targets(TargetsOf(fabric, destinations)) {}

  Plan PlanOf(const Routing& routing) const {
    Routes homes = routing.routes;
    homes.columns = routing.homes;
    return {.columns = Align(routing.routes, fabric.switches(), destinations).columns,
            .homes = Align(homes, fabric.switches(), destinations).columns,
            .order = RowsOf(fabric, routing.order),
            .home_order = RowsOf(fabric, routing.home_order),
            .fit = routing.fit};
  }

  Routing RoutingOf(Plan plan) const {
    return {.routes = {.switches = {fabric.switches().begin(), fabric.switches().end()},
                       .destinations = destinations,
                       .columns = std::move(plan.columns)},
            .homes = std::move(plan.homes),
            .order = GuidsOf(fabric, plan.order),
            .home_order = GuidsOf(fabric, plan.home_order.empty() ? plan.order : plan.home_order),
            .fit = plan.fit};
  }

  const Fabric& fabric;
  Graph graph;
  std::vector<Destination> destinations;
  std::vector<Target> targets;
};

// Routes lead to a place, whoever is plugged in there: an adapter that is new at its place takes
// over the routes that led there, or starts with none. Returns those columns.
std::vector<std::uint32_t> Resettle(const Ground& before, const Routing& old, const Ground& now,
                                    Plan& plan) {
  const auto place = [](const Ground& ground, std::size_t i) {
    return std::tuple(ground.fabric.switches()[ground.targets[i].row], ground.targets[i].port,
                      ground.destinations[i].offset);
  };
  std::vector<std::uint32_t> settlers;
  for (std::uint32_t i = 0, j = 0; i < now.destinations.size(); ++i) {
    while (j < before.destinations.size() && before.destinations[j] < now.destinations[i]) ++j;
    if (j == before.destinations.size() || before.destinations[j] != now.destinations[i] ||
        place(before, j) != place(now, i)) {
      settlers.push_back(i);
    }
  }
  if (settlers.empty()) return settlers;

  std::map<decltype(place(now, 0)), std::size_t> led_to;
  for (std::size_t j = 0; j < before.destinations.size(); ++j) led_to[place(before, j)] = j;
  Routing inherited{.routes = {.switches = old.routes.switches}};
  for (const std::uint32_t i : settlers) {
    const auto found = led_to.find(place(now, i));
    if (found == led_to.end()) continue;
    inherited.routes.destinations.push_back(now.destinations[i]);
    inherited.routes.columns.push_back(old.routes.columns[found->second]);
    inherited.homes.push_back(old.homes[found->second]);
  }
  const Plan aligned = now.PlanOf(inherited);
  for (const std::uint32_t i : settlers) {
    plan.columns[i] = aligned.columns[i];
    plan.homes[i] = aligned.homes[i];
  }
  return settlers;
}

// The channels that no longer keep their routes. Nothing if a link was gained or forgotten, which
// may concern any column.
std::optional<std::vector<Channel>> LostChannels(const Ground& before, const Ground& now) {
  if (!std::ranges::equal(before.fabric.switches(), now.fabric.switches()) ||
      before.graph.stride() != now.graph.stride()) {
    return std::nullopt;
  }
  std::vector<Channel> lost;
  for (Channel channel = 0; channel < now.graph.channels(); ++channel) {
    const Use was = before.graph.use(channel);
    const Use is = now.graph.use(channel);
    if (was == Use::kNone && is == Use::kNone) continue;
    if (is < was || is == Use::kNone || before.graph.Back(channel) != now.graph.Back(channel)) {
      return std::nullopt;
    }
    if (is > was && is > Use::kOnTrial) lost.push_back(channel);
  }
  return lost;
}

// Puts at home each route whose home arrives by good links that `accept(home, row)` allows.
// Returns the columns that change.
template <typename Accept>
std::vector<std::uint32_t> Homeward(const Ground& ground, Plan& plan, Accept accept) {
  std::vector<std::uint32_t> changed;
  Arrivals arrivals(ground.graph);
  for (std::uint32_t i = 0; i < plan.columns.size(); ++i) {
    if (plan.columns[i] == plan.homes[i]) continue;
    const Entries& home = *plan.homes[i];
    arrivals.Find(home, ground.targets[i], [&](Row row, Channel channel) {
      return ground.graph.use(channel) == Use::kGood && accept(home, row);
    });
    Entries entries = *plan.columns[i];
    for (const Row row : arrivals.arriving()) entries[row] = home[row];
    if (SameEntries(entries, *plan.columns[i])) continue;
    plan.columns[i] = ShareOrMakeColumn(plan.homes[i], std::move(entries));
    changed.push_back(i);
  }
  return changed;
}

}  // namespace

Routing Repair(const Map& current, const Map& next) {
  const Ground before(current);
  const Ground now(next);
  Plan plan = now.PlanOf(current.routing);
  const std::vector<std::uint32_t> settlers = Resettle(before, current.routing, now, plan);
  const std::optional<std::vector<Channel>> lost = LostChannels(before, now);
  if (lost && lost->empty() && settlers.empty()) return now.RoutingOf(std::move(plan));

  const Fitter fitter(now.graph, now.targets, Use::kOnTrial);
  if (plan.fit != Routing::Fit::kOrdered || MendOrder(now.graph, plan.order) != plan.order) {
    return now.RoutingOf(fitter.Anyhow(plan));
  }
  if (!lost) return now.RoutingOf(fitter.InOrder(std::move(plan), EveryColumn(now.targets.size())));
  if (!settlers.empty()) plan = fitter.InOrder(std::move(plan), settlers);
  return now.RoutingOf(fitter.AfterLoss(std::move(plan), *lost));
}

Routing GoHome(const Map& map, Reorder reorder) {
  const Ground ground(map);
  const Fitter fitter(ground.graph, ground.targets, Use::kOnTrial);
  const Plan plan = ground.PlanOf(map.routing);
  const Ranks ranks = RanksOf(ground.graph, plan.order);
  Plan legal = plan;
  bool order_bars_a_home = false;
  const std::vector<std::uint32_t> changed =
      Homeward(ground, legal, [&](const Entries& home, Row row) {
        const bool is_illegal = TurnsIllegally(ground.graph, ranks, home, row);
        order_bars_a_home |= is_illegal;
        return !is_illegal;
      });
  const bool ordered = plan.fit == Routing::Fit::kOrdered;
  if (reorder == Reorder::kIfNeeded && (order_bars_a_home || !ordered)) {
    Plan whole = plan;
    bool order_is_in_the_way = false;
    for (const std::uint32_t i :
         Homeward(ground, whole, [](const Entries&, Row) { return true; })) {
      order_is_in_the_way |= !ordered || (ground.targets[i].is_host &&
                                          !SameColumn(whole.columns[i], legal.columns[i]));
    }
    if (order_is_in_the_way) {
      if (auto fitted = fitter.Gently(whole)) return ground.RoutingOf(*std::move(fitted));
    }
  }
  return ordered ? ground.RoutingOf(fitter.InOrder(std::move(legal), changed)) : map.routing;
}

Routing Respread(const Map& map, const std::set<Guid>& switches) {
  const Ground ground(map);
  Plan plan = ground.PlanOf(map.routing);
  std::vector<Row> rows;
  for (const Guid node : switches) {
    if (const auto row = map.fabric.RowOf(node)) rows.push_back(*row);
  }
  const Column blank = MakeColumn(Entries(ground.graph.rows(), kNoRoute));
  const auto without_rows = [&](Entries entries) {
    for (const Row row : rows) entries[row] = kNoRoute;
    return MakeColumn(std::move(entries));
  };
  for (std::size_t i = 0; i < plan.columns.size(); ++i) {
    if (std::ranges::count(rows, ground.targets[i].row) > 0) {
      plan.columns[i] = plan.homes[i] = blank;
      continue;
    }
    const bool is_home = plan.columns[i] == plan.homes[i];
    plan.columns[i] = without_rows(*plan.columns[i]);
    plan.homes[i] = is_home ? plan.columns[i] : without_rows(*plan.homes[i]);
  }
  return ground.RoutingOf(Fitter(ground.graph, ground.targets, Use::kOnTrial).Anyhow(plan));
}

Routing Impose(const Map& map, const Routing& wanted) {
  const Ground ground(map);
  Plan plan = ground.PlanOf(wanted);
  for (std::size_t i = 0; i < plan.columns.size(); ++i) {
    if (!wanted.routes.IndexOf(ground.destinations[i])) {
      plan.columns[i] = map.routing.routes.columns[i];
    }
  }
  plan.homes = plan.columns;
  plan.home_order = plan.order;
  return ground.RoutingOf(Fitter(ground.graph, ground.targets, Use::kGood).Anyhow(plan));
}

std::optional<Routing> Adopt(const Map& map, const Routes& found) {
  const Ground ground(map);
  const Fitter fitter(ground.graph, ground.targets, Use::kOnTrial);
  const Routing& own = map.routing;
  Plan plan = ground.PlanOf({.routes = found,
                             .homes = found.columns,
                             .order = own.order,
                             .home_order = own.home_order,
                             .fit = Routing::Fit::kInherited});
  if (!fitter.CarriesTraffic(plan)) return std::nullopt;
  plan = fitter.Anyhow(plan);
  plan.homes = plan.columns;
  for (std::size_t i = 0; i < own.homes.size(); ++i) {
    if (!SameColumn(plan.columns[i], own.routes.columns[i])) continue;
    plan.columns[i] = own.routes.columns[i];
    plan.homes[i] = own.homes[i];
  }
  return ground.RoutingOf(std::move(plan));
}

}  // namespace mapperd
