// Sends routes back to their homes, which are the paths that they take when the fabric is whole
// (see Routing::homes). Every function is pure, and returns a routing that is aligned with the
// map's fabric. A route goes home only if every link of its home is good.
#pragma once

#include <optional>

#include "core/fabric/map.h"

namespace mapperd {

struct HomeStep {
  Routing routing;
  bool is_detour = false;  // The step prepares a later one, and may take routes away from home.
};

// Returns the next routing on the way home, which can be installed without dropping a packet.
// Returns nothing if there is no such step. Usually one step is enough. If the routes have another
// up/down order than their homes, more may be needed (see order_steps.h). Those wait until no link
// that is up is in hold-down or waits to become Active. Repeated steps come to an end.
std::optional<HomeStep> StepHome(const Map& map);

// Returns the map's routing with as many routes at home as is safe, whether or not the move would
// drop packets. With Reorder::kForbidden the up/down order stays, and so does any route whose home
// that order forbids.
enum class Reorder { kIfNeeded, kForbidden };
Routing RestoreHomeRoutes(const Map& map, Reorder reorder);

// For a map that has no StepHome(): the number of routes between hosts that only a move with a
// pause would bring home. Zero while a step may yet come, when a hold-down ends or a link becomes
// Active.
std::uint64_t CountStrandedRoutes(const Map& map);

// Returns the map's routing with the homes of `source`, another map of the same subnet.
// Destinations that `source` lacks keep their homes.
Routing WithHomesOf(const Map& map, const Map& source);

}  // namespace mapperd
