// Decides about routes that move although nothing broke: admins' changes, routes that go home, and
// routes that take new cables. All the functions are pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/routing/homes.h"
#include "core/util/parallel.h"

namespace mapperd {

// The routing of StepHome(), and the cause that the history gives for such a step.
std::optional<Routing> ReturnToHomeRoutes(const Map& map);
std::string CauseOf(const HomeStep& step);

// Brings new hardware into use. Returns the map's routing with the routes from and to `switches`
// computed again, and with `cables` given their share of the routes. Empty if that changes nothing
// or would drop a packet, or if the routes are frozen or have another engine's credit loop.
std::optional<Routing> RerouteOnto(const Map& map, const std::set<Guid>& switches,
                                   const std::set<PortId>& cables);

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

}  // namespace mapperd
