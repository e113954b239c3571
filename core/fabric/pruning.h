// Removes parts of a fabric: those that are absent, or those that a fault would take away.
#pragma once

#include <span>

#include "core/fabric/fabric.h"

namespace mapperd {

// Returns the fabric without its absent nodes, its down cables and the hosts' reports.
Fabric Present(const Fabric& fabric);

// WithoutLinks() and WithoutNodes() return what would be seen after a fault. A node that loses its
// last link is removed too. Larger disconnected parts stay, and ReachableFrom() removes them. A
// cable may be named by either end.
Fabric WithoutLinks(const Fabric& fabric, std::span<const PortId> ports);
Fabric WithoutNodes(const Fabric& fabric, std::span<const Guid> nodes);
// What a discovery from the end port `port` would see, given that only switches forward packets.
// Empty if there is no such port.
Fabric ReachableFrom(const Fabric& fabric, Guid port);

}  // namespace mapperd
