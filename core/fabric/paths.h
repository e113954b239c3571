// What follows from the cabling alone, with no LFT: directed routes, and the leaf order of hosts.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// The exit port at each node on the way, starting with the sender. An empty route addresses the
// sender's own node.
using DirectedRoute = std::vector<PortNum>;
inline constexpr std::size_t kMaxDirectedHops = 63;

// What it costs a directed route to leave by each port, in hops, on top of the hop itself. The cost
// of a switch's port 0 applies to every route through that switch.
using PortPenalties = absl::flat_hash_map<PortId, int>;

// A cheapest directed route from the end port `origin` to each switch that it can reach over links
// that are up, keyed by the switch's GUID. With no penalties, that is a shortest route. Penalties
// never change which switches have a route. FailedRoutes (failed_routes.h) supplies them.
absl::flat_hash_map<Guid, DirectedRoute> DirectedRoutes(const Fabric& fabric, Guid origin,
                                                        const PortPenalties& penalties = {});

// The host ports that are cabled to a switch, including remembered ones, in "leaf order". Leaves
// that are few hops apart are adjacent, and ties go by GUID. The hosts of one leaf are sorted by
// its port numbers. Cables that are down count, so a fault does not change the order.
std::vector<const EndPort*> HostsInLeafOrder(const Fabric& fabric);

}  // namespace mapperd
