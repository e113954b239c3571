// Brings new cables between switches into use, without a rebalance.
#pragma once

#include <set>

#include "core/fabric/map.h"

namespace mapperd {

// Returns the map's routing with some host routes moved onto `cables`, each named by either end. A
// route moves only if its new path crosses one of those cables, is no longer than its old path, and
// is less loaded. The new path becomes its home. Destinations with a route that is away from home
// are left alone, and so are cables that are not good. The map's routes must be safe. Pure.
Routing SpreadOntoCables(const Map& map, const std::set<PortId>& cables);

}  // namespace mapperd
