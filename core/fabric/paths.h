// Ways through the cabling that need no forwarding table.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// The port by which a directed-route packet leaves each node, starting at the sender's. Empty for
// the sender's own node.
using DirectedRoute = absl::InlinedVector<PortNum, 16>;
inline constexpr std::size_t kMaxDirectedHops = 63;

// A shortest directed route over links that are up, from the end port `origin` to each switch that
// it can reach, by the switch's GUID.
absl::flat_hash_map<Guid, DirectedRoute> DirectedRoutes(const Fabric& fabric, Guid origin);

// The hosts' ports that have a switch, remembered ones too, in "leaf order": leaves that are few
// hops apart stand together, otherwise by GUID, and a leaf's hosts go by its port numbers. Cables
// that are down count, so a fault does not change the order.
std::vector<const EndPort*> HostsInLeafOrder(const Fabric& fabric);

}  // namespace mapperd
