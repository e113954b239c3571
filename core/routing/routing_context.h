// What the router's entry points share when they update the routing of a map.
#pragma once

#include "core/routing/route_repairer.h"

namespace mapperd::routing {

// A map's fabric as the router sees it, and the conversions between Routing and RoutingState.
struct RoutingContext {
  explicit RoutingContext(const Map& map)
      : fabric(map.fabric),
        graph(map),
        destinations(DestinationsOf(fabric)),
        targets(TargetsOf(fabric, destinations)) {}

  RoutingState StateOf(const Routing& routing) const {
    Routes homes = routing.routes;
    homes.columns = routing.homes;
    return {.columns = Align(routing.routes, fabric.switches(), destinations).columns,
            .homes = Align(homes, fabric.switches(), destinations).columns,
            .order = RowsOf(fabric, routing.order),
            .home_order = RowsOf(fabric, routing.home_order),
            .fit = routing.fit};
  }

  Routing RoutingOf(RoutingState state) const {
    return {
        .routes = {.switches = {fabric.switches().begin(), fabric.switches().end()},
                   .destinations = destinations,
                   .columns = std::move(state.columns)},
        .homes = std::move(state.homes),
        .order = GuidsOf(fabric, state.order),
        .home_order = GuidsOf(fabric, state.home_order.empty() ? state.order : state.home_order),
        .fit = state.fit};
  }

  RouteRepairer Repairer(Usability worst_kept = Usability::kInHoldDown) const {
    return {graph, targets, worst_kept};
  }

  const Fabric& fabric;
  Graph graph;
  std::vector<Destination> destinations;
  std::vector<Target> targets;
};

}  // namespace mapperd::routing
