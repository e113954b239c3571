// The router: up-then-down routes on one lane, for any topology. Every function is pure, and equal
// inputs give equal bytes.
#pragma once

#include "mapperd/fabric/map.h"
#include "mapperd/fabric/parallel.h"

namespace mapperd {

// Routes `fabric` from nothing. Every end port reaches every other that a cable joins it to.
Routing Route(const Fabric& fabric, ParallelFor parallel = Serially);

}  // namespace mapperd
