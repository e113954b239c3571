#include "tools/demo/targets.h"

#include <array>
#include <ranges>
#include <set>

#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "core/verify/trace.h"

namespace mapperd::demo {
namespace {

constexpr std::size_t kSenders = 3;

std::vector<const EndPort*> PlacesForPrograms(const Fabric& fabric) {
  std::vector<const EndPort*> ports = HostsInLeafOrder(fabric);
  std::erase_if(ports, [](const EndPort* port) { return port->id.port != PortNum{1}; });
  return ports;
}

bool Has(const Host& host, Guid adapter) {
  return std::ranges::any_of(host.ports,
                             [&](const EndPort* port) { return port->id.node == adapter; });
}

std::vector<Hop> HopsOf(const Map& map, const EndPort& from, const EndPort& to) {
  return Trace(map.fabric, map.routing.routes, from, {to.guid}).hops;
}

std::optional<PortId> PickCable(const Map& map, const std::vector<const EndPort*>& senders,
                                const std::vector<const EndPort*>& targets) {
  std::set<PortId> tried;
  for (const EndPort* sender : senders) {
    for (const EndPort* target : targets) {
      for (const Hop& hop : HopsOf(map, *sender, *target)) {
        const PortId cable{hop.node, hop.out};
        const Port* port = map.fabric.Find(cable);
        if (!port || !port->peer || !map.fabric.RowOf(port->peer->node)) continue;
        if (!tried.insert(cable).second) continue;
        const Fabric cut = WithoutLinks(map.fabric, std::array{cable});
        if (DirectedRoutes(cut, sender->guid).size() == map.fabric.switches().size()) return cable;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Guid> PickHead(const Fabric& fabric) {
  std::optional<Guid> head;
  std::size_t largest = 0;
  std::set<Guid> covered;
  const std::vector<const EndPort*> places = PlacesForPrograms(fabric);
  for (const EndPort* place : std::views::reverse(places)) {
    if (covered.contains(fabric.switches()[*place->row])) continue;
    const Fabric part = ReachableFrom(fabric, place->guid);
    covered.insert(part.switches().begin(), part.switches().end());
    if (part.nodes().size() <= largest) continue;
    largest = part.nodes().size();
    head = place->id.node;
  }
  return head;
}

DemoTargets PickTargets(const Map& map, Guid head) {
  DemoTargets targets;
  std::vector<Host> hosts = HostsOf(map.fabric);
  std::erase_if(hosts, [&](const Host& host) { return Has(host, head); });
  std::vector<const EndPort*> places = PlacesForPrograms(map.fabric);
  if (!hosts.empty()) {
    targets.rebooted = hosts[hosts.size() / 2];
    std::erase_if(places,
                  [&](const EndPort* port) { return Has(*targets.rebooted, port->id.node); });
  }
  const std::size_t senders = std::min(kSenders, places.size());
  for (std::size_t i = 0; i < senders; ++i) {
    targets.senders.push_back(places[i * places.size() / senders]);
  }

  std::vector<const EndPort*> hosts_by_distance = HostsInLeafOrder(map.fabric);
  std::ranges::stable_sort(hosts_by_distance, std::greater(), [&](const EndPort* target) {
    return HopsOf(map, *targets.senders.at(0), *target).size();
  });
  if (hosts_by_distance.size() > 1) targets.farthest = hosts_by_distance.front();
  targets.cable = PickCable(map, targets.senders, hosts_by_distance);
  return targets;
}

}  // namespace mapperd::demo
