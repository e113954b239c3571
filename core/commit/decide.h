// Decides about routes that move although nothing broke: admins' changes, routes that go home, and
// taking over from another routing engine. All the functions are pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/util/parallel.h"

namespace mapperd {

// Returns the map's routing with routes moved back to their homes, which are the paths that they
// take when the fabric is whole (see Routing::homes). Empty if no route can move back without
// dropping packets during the move.
std::optional<Routing> ReturnToHomeRoutes(const Map& map);

// Returns the map's routing with the routes from and to `switches` computed again. Empty if that
// changes nothing or would drop a packet, or if the routes are frozen or another engine's.
std::optional<Routing> RerouteThrough(const Map& map, const std::set<Guid>& switches);

// Routes the whole fabric again, and returns the routings that a rebalance chooses among. This
// takes seconds on a large fabric. The result stays usable after the map has changed.
std::vector<Routing> FreshRoutings(const Map& map, ParallelFor parallel);

struct Decision {
  Map next;  // Its epoch and time are still those of the old map.
  std::string cause;
  ChangeOutcome outcome;
};

// Returns what `change` makes of `map`, or why the change is refused. `wanted` holds FreshRoutings
// for a rebalance, the old epoch's routing for a rollback, and nothing otherwise.
absl::StatusOr<Decision> Decide(const Map& map, const AdminChange& change,
                                const std::vector<Routing>& wanted, ParallelFor parallel);

// Whether `lfts` seems to come from another routing engine. That is so if installing `map` would
// move working host routes, and those routes use entries that are in neither `map` nor `earlier`.
bool IsForeign(const Routes& lfts, const Map& map, const Map& earlier);

}  // namespace mapperd
