// Judges what switches hold for one multicast group, with no knowledge of how the tree was chosen.
#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "core/verify/channel_dependency_graph.h"

namespace mapperd::test {

using GroupPorts = std::set<PortId>;  // The switch ports that the MFTs have for the group.

// Follows a packet that the host at switch port `source` sends. Returns the switch ports by which a
// copy reaches a host, or nothing if a switch gets a second copy.
inline std::optional<GroupPorts> FloodFrom(const Fabric& fabric, const GroupPorts& ports,
                                           PortId source) {
  GroupPorts delivered;
  std::set<Guid> visited;
  for (std::vector<PortId> arrivals = {source}; !arrivals.empty();) {
    const PortId in = arrivals.back();
    arrivals.pop_back();
    if (!visited.insert(in.node).second) return std::nullopt;
    for (const PortId& out : ports) {
      if (out.node != in.node || out == in || !fabric.Find(out)->LinkIsUp()) continue;
      const PortId peer = *fabric.Find(out)->peer;
      fabric.RowOf(peer.node) ? arrivals.push_back(peer) : void(delivered.insert(out));
    }
  }
  return delivered;
}

// Whether each member's packets reach every other member once, and no other host.
inline bool DeliversToAll(const Fabric& fabric, const GroupPorts& ports,
                          const GroupPorts& members) {
  return std::ranges::all_of(members, [&](const PortId& source) {
    GroupPorts others = members;
    others.erase(source);
    return FloodFrom(fabric, ports, source) == others;
  });
}

// Whether the groups and the unicast routes together have a credit loop.
inline bool HaveCreditLoop(const Fabric& fabric, const Routes& routes,
                           std::span<const GroupPorts> groups) {
  const verify::Wiring wiring(fabric);
  verify::ChannelDependencyGraph cdg(wiring);
  cdg.AddColumns(wiring, routes.columns);
  for (const GroupPorts& ports : groups) {
    for (const PortId& sender : ports) {
      const verify::ChannelId channel = wiring.IdOf(*fabric.RowOf(sender.node), sender.port);
      if (!wiring[channel].live()) continue;
      const PortId in = *fabric.Find(sender)->peer;
      for (const PortId& out : ports) {
        if (out.node == in.node && out != in) cdg.Add(wiring, channel, out.port);
      }
    }
  }
  return !cdg.Cyclic(wiring).empty();
}

// The switch ports of the fabric's present hosts.
inline GroupPorts PortsOfHosts(const Fabric& fabric) {
  GroupPorts ports;
  for (const EndPort& end : fabric.end_ports()) {
    if (end.present && end.row && end.role == EndPort::Role::kHost) {
      ports.insert({fabric.switches()[*end.row], end.switch_port});
    }
  }
  return ports;
}

}  // namespace mapperd::test
