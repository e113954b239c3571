// A fabric with parts left out: those that are absent, or those that a fault would take.
#pragma once

#include <span>

#include "core/fabric/fabric.h"

namespace mapperd {

// Returns the fabric without its absent nodes, the cables that are down, and the reports.
Fabric Present(const Fabric& fabric);

// Each returns what would be seen after a fault. A node that loses its last link goes too; larger
// islands stay, until ReachableFrom drops them. Either end names a cable.
Fabric WithoutLinks(const Fabric& fabric, std::span<const PortId> ports);
Fabric WithoutNodes(const Fabric& fabric, std::span<const Guid> nodes);
// What a discovery from the end port `port` would see: only switches pass packets on. Empty if
// there is no such port.
Fabric ReachableFrom(const Fabric& fabric, Guid port);

}  // namespace mapperd
