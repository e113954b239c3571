// Carries routes from one epoch to the next. Every function is pure, and returns a routing that is
// aligned with the map's fabric and keeps off its held, drained and inactive links wherever there
// is another path.
#pragma once

#include "core/fabric/map.h"

namespace mapperd {

// The routing for `next`, whose own is ignored. Broken routes move, and new ports get routes. A
// working route between hosts moves only if no deadlock-free way to keep it is found. After a plain
// loss of links, the cost follows the number of columns that crossed them.
Routing Repair(const Map& current, const Map& next);

// Returns the map's routing with every route at home whose home is sound again. With
// Reorder::kForbidden the order stays, and so do the routes whose home it forbids.
enum class Reorder { kIfNeeded, kForbidden };
Routing GoHome(const Map& map, Reorder reorder);

// Gives the entries of `switches`, and the routes to the ports on them, new homes by load.
Routing Respread(const Map& map, const std::set<Guid>& switches);

// Makes `wanted` the homes, and the routes as far as the map's links allow. It may come from
// another epoch; destinations that it lacks keep their routes.
Routing Impose(const Map& map, const Routing& wanted);

// Takes over `found`, which another engine made, changing no working route between hosts. The fit
// is kInherited if that leaves them unsafe. Nothing, if no such route works. They become the homes,
// except where they are the map's own routes.
std::optional<Routing> Adopt(const Map& map, const Routes& found);

}  // namespace mapperd
