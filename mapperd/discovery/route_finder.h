// Finds directed routes to switches, over the links in a FabricEditor.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "mapperd/discovery/fabric_editor.h"
#include "mapperd/discovery/route_history.h"
#include "mapperd/discovery/smp.h"

namespace mapperd {

// Each switch's distance in hops from the first switch. This is only the heuristic of an A* search,
// so it may be stale. Keep it between searches: with it, a route costs microseconds in a fabric of
// any size.
using Depths = absl::flat_hash_map<Guid, int>;

class RouteFinder {
 public:
  RouteFinder(const FabricEditor& editor, Depths& depths, RouteHistory& history)
      : editor_(editor), depths_(depths), history_(history) {}

  // Returns a short route that avoids penalized ports and those in the history where it can, or
  // nothing if no links lead to the switch.
  std::optional<DirectedRoute> Find(Guid target, const PortPenalties& penalties = {});
  // Adds a penalty for each link and switch on `route`.
  void Penalize(const DirectedRoute& route, PortPenalties& penalties) const;

  // The MadRequest::target for SmpQuery::to: the node itself for port 0, or else the node behind
  // it.
  PortId TargetAt(PortId to) const;

  // Returns the switches that can be reached from `start`, with their distances from it.
  Depths DepthsFrom(Guid start) const;

 private:
  // The switch at which all routes begin.
  std::optional<Guid> FirstSwitch() const;

  const FabricEditor& editor_;
  const PortId origin_ = editor_.origin();
  Depths& depths_;
  RouteHistory& history_;
};

}  // namespace mapperd
