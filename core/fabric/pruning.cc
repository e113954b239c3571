#include "core/fabric/pruning.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"

namespace mapperd {
namespace {

// The present part of `fabric`, with only the links for which `keeps` is true. `keeps` must give
// the same answer from both ends. A node with no link left is removed, unless `stays` is true for
// it.
Fabric Filter(const Fabric& fabric, absl::FunctionRef<bool(PortId, PortId)> keeps,
              absl::FunctionRef<bool(const Node&)> stays) {
  std::vector<Node> nodes;
  nodes.reserve(fabric.nodes().size());
  for (const Node& old : fabric.nodes()) {
    if (old.absent_since) continue;
    Node node = old;
    node.reported = {};
    bool linked = false;
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      Port& port = node.ports[number];
      if (!port.peer) continue;
      if (!port.LinkIsUp() || !keeps({node.guid, static_cast<PortNum>(number)}, *port.peer)) {
        port = {};
      }
      linked |= port.peer && port.peer->node != node.guid;
    }
    if (linked || stays(old)) nodes.push_back(std::move(node));
  }
  std::vector<SubnetManager> managers(fabric.managers().begin(), fabric.managers().end());
  std::erase_if(managers, [&](const SubnetManager& manager) {
    const EndPort* end = fabric.FindEndPort(manager.port);
    if (!end) return false;
    const auto node = std::ranges::lower_bound(nodes, end->id.node, {}, &Node::guid);
    return node == nodes.end() || node->guid != end->id.node ||
           node->port(end->id.port).guid != manager.port;
  });
  return Fabric(std::move(nodes), std::move(managers));
}

bool IsAlone(const Node& node) {
  return std::ranges::none_of(node.ports, [&](const Port& port) {
    return port.LinkIsUp() && port.peer->node != node.guid;
  });
}

}  // namespace

Fabric Present(const Fabric& fabric) {
  return Filter(fabric, [](PortId, PortId) { return true; }, [](const Node&) { return true; });
}

Fabric WithoutLinks(const Fabric& fabric, std::span<const PortId> ports) {
  const absl::flat_hash_set<PortId> cut(ports.begin(), ports.end());
  return Filter(
      fabric, [&](PortId a, PortId b) { return !cut.contains(a) && !cut.contains(b); }, IsAlone);
}

Fabric WithoutNodes(const Fabric& fabric, std::span<const Guid> nodes) {
  const absl::flat_hash_set<Guid> gone(nodes.begin(), nodes.end());
  return Filter(
      fabric, [&](PortId a, PortId b) { return !gone.contains(a.node) && !gone.contains(b.node); },
      [&](const Node& node) { return !gone.contains(node.guid) && IsAlone(node); });
}

Fabric ReachableFrom(const Fabric& fabric, Guid port) {
  const EndPort* origin = fabric.FindEndPort(port);
  if (!origin) return {};
  absl::flat_hash_set<Guid> switches;
  std::vector<Guid> pending;
  const auto reach = [&](Guid node) {
    if (fabric.RowOf(node) && switches.insert(node).second) pending.push_back(node);
  };
  if (origin->present && origin->row) reach(fabric.switches()[*origin->row]);
  while (!pending.empty()) {
    const Node& node = *fabric.Find(pending.back());
    pending.pop_back();
    for (const Port& next : node.ports) {
      if (next.LinkIsUp()) reach(next.peer->node);
    }
  }
  const auto sends = [&](PortId end) { return end == origin->id || switches.contains(end.node); };
  return Filter(
      fabric, [&](PortId a, PortId b) { return sends(a) || sends(b); },
      [&](const Node& node) { return node.guid == origin->id.node; });
}

}  // namespace mapperd
