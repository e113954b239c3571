// The coordinator's decisions about routes that move though nothing broke. All are pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fabric/admin_change.h"
#include "core/util/parallel.h"

namespace mapperd {

// The map's routing with routes gone home, if any can without a packet dropped on the way.
std::optional<Routing> SafelyHome(const Map& map);

// Likewise, with the routes from and to `switches` made anew.
std::optional<Routing> SafelySpread(const Map& map, const std::set<Guid>& switches);

// Routings from nothing for a rebalance to choose among. Takes seconds on a large fabric, and the
// result still serves after the map has changed.
std::vector<Routing> FreshRoutings(const Map& map, ParallelFor parallel);

struct Decision {
  Map next;  // But for its epoch and time.
  std::string cause;
  ChangeOutcome outcome;
};

// What `change` makes of `map`, or why it is refused. `wanted` holds the fresh routings for a
// rebalance, and the old epoch's for a rollback.
absl::StatusOr<Decision> Decide(const Map& map, const AdminChange& change,
                                const std::vector<Routing>& wanted, ParallelFor parallel);

// Whether the switches hold host routes that neither `map` nor an earlier one explains, and
// that installing `map` would move though they work. Then another engine has been at work.
bool IsForeign(const Routes& held, const Map& map, const Map& earlier);

}  // namespace mapperd
