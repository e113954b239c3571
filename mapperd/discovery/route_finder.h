// Finds directed routes to switches over the links that a draft holds.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "mapperd/discovery/fabric_editor.h"
#include "mapperd/discovery/smp.h"

namespace mapperd {

// How often each port was left by, on routes that are better not taken again. A switch's port 0
// stands for passing through that switch.
using Wear = absl::flat_hash_map<PortId, int>;

// Each switch's distance from the first. It only guides the search, so it may be stale, and is
// worth keeping: with it a route costs microseconds, whatever the fabric's size.
using Depths = absl::flat_hash_map<Guid, int>;

class RouteFinder {
 public:
  RouteFinder(const Draft& draft, PortId origin, Depths& depths)
      : draft_(draft), origin_(origin), depths_(depths) {}

  // A short route that avoids `wear` where it can. Empty if the switch is cut off.
  std::optional<DirectedRoute> Find(Guid target, const Wear& wear = {});
  void AddWear(const DirectedRoute& route, Wear& wear) const;

  // The switches that can be reached from this one, with their distances.
  Depths Flood(Guid start) const;

 private:
  // The switch at which all routes begin.
  std::optional<Guid> First() const;

  const Draft& draft_;
  PortId origin_;
  Depths& depths_;
};

}  // namespace mapperd
