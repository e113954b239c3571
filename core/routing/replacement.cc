#include "core/routing/replacement.h"

namespace mapperd {
namespace {

Guid NewGuidOf(const Replacements& replacements, Guid node) {
  const auto found = replacements.find(node);
  return found == replacements.end() ? node : found->second.node;
}

PortId NewPortOf(const Replacements& replacements, PortId port) {
  return {NewGuidOf(replacements, port.node), port.port};
}

// The switch that `node` seems to replace. `predecessors` holds the matches so far, by new GUID.
std::optional<Guid> FindPredecessor(const Fabric& known, const Fabric& now, const Node& node,
                                    const std::map<Guid, Guid>& predecessors) {
  std::map<Guid, int> votes;
  int cables = 0;
  for (const Port& port : node.ports) {
    if (!port.LinkIsUp()) continue;
    PortId far = *port.peer;
    if (const auto old = predecessors.find(far.node); old != predecessors.end()) {
      far.node = old->second;
    }
    const Port* was = known.Find(far);
    if (!was) continue;
    ++cables;
    if (was->peer && known.RowOf(was->peer->node) && !now.Find(was->peer->node)) {
      ++votes[was->peer->node];
    }
  }
  for (const auto& [old, count] : votes) {
    if (2 * count > cables) return old;
  }
  return std::nullopt;
}

// Rewrites the rows and columns of `routing`, which is aligned with `before`, to suit `after`.
Routing RoutingAfter(const Routing& routing, const Fabric& before, const Fabric& after,
                     const Replacements& replacements) {
  std::vector<Row> new_rows;
  new_rows.reserve(before.switches().size());
  for (const Guid node : before.switches()) {
    new_rows.push_back(*after.RowOf(NewGuidOf(replacements, node)));
  }
  const auto reordered = [&](const Column& column) {
    Entries entries(new_rows.size());
    for (Row row = 0; row < new_rows.size(); ++row) entries[new_rows[row]] = (*column)[row];
    return MakeColumn(std::move(entries));
  };
  std::map<Guid, Guid> old_ports;
  for (const auto& [old, now] : replacements) old_ports[now.port] = before.Find(old)->ports[0].guid;

  Routing result{.routes = Align({}, after), .fit = routing.fit};
  result.homes = result.routes.columns;
  for (std::size_t i = 0; i < result.homes.size(); ++i) {
    Destination destination = result.routes.destinations[i];
    if (const auto old = old_ports.find(destination.port); old != old_ports.end()) {
      destination.port = old->second;
    }
    const std::optional<std::size_t> source = routing.routes.IndexOf(destination);
    if (!source) continue;
    const Column& column = routing.routes.columns[*source];
    result.routes.columns[i] = reordered(column);
    const bool is_home = routing.homes.empty() || routing.homes[*source] == column;
    result.homes[i] = is_home ? result.routes.columns[i] : reordered(routing.homes[*source]);
  }
  for (const Guid node : routing.order) result.order.push_back(NewGuidOf(replacements, node));
  for (const Guid node : routing.home_order) {
    result.home_order.push_back(NewGuidOf(replacements, node));
  }
  return result;
}

}  // namespace

Replacements FindReplacedSwitches(const Fabric& known, const Fabric& now) {
  std::vector<const Node*> arrived;
  for (const Guid node : now.switches()) {
    if (!known.Find(node)) arrived.push_back(now.Find(node));
  }
  Replacements replacements;
  std::map<Guid, Guid> predecessors;
  // A switch whose neighbours are all new too can be matched only after one of them.
  for (bool has_matched = true; has_matched;) {
    has_matched = false;
    for (const Node* node : arrived) {
      if (predecessors.contains(node->guid)) continue;
      const std::optional<Guid> old = FindPredecessor(known, now, *node, predecessors);
      if (!old || replacements.contains(*old)) continue;
      replacements[*old] = {node->guid, node->ports[0].guid};
      predecessors[node->guid] = *old;
      has_matched = true;
    }
  }
  return replacements;
}

Fabric WithReplacements(const Fabric& fabric, const Replacements& replacements) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (Node& node : nodes) {
    for (Port& port : node.ports) {
      if (port.peer) port.peer = NewPortOf(replacements, *port.peer);
    }
    const auto found = replacements.find(node.guid);
    if (found == replacements.end()) continue;
    node.guid = found->second.node;
    node.ports[0].guid = found->second.port;
    node.ports[0].lid = {};  // The SM gives LIDs by GUID.
  }
  return Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

Policy WithReplacements(const Policy& policy, const Fabric& fabric,
                        const Replacements& replacements) {
  if (replacements.empty()) return policy;
  Policy result = policy;
  result.drained_nodes.clear();
  result.drained_links.clear();
  for (const Guid node : policy.drained_nodes) {
    result.drained_nodes.insert(NewGuidOf(replacements, node));
  }
  for (const PortId& link : policy.drained_links) {
    const Port* port = fabric.Find(link);
    const PortId peer = port && port->peer ? *port->peer : link;
    result.drained_links.insert(
        std::min(NewPortOf(replacements, link), NewPortOf(replacements, peer)));
  }
  return result;
}

Map WithReplacements(const Map& map, const Replacements& replacements) {
  Map result = map;
  if (replacements.empty()) return result;
  result.fabric = WithReplacements(map.fabric, replacements);
  result.routing = RoutingAfter(map.routing, map.fabric, result.fabric, replacements);
  result.policy = WithReplacements(map.policy, map.fabric, replacements);
  return result;
}

}  // namespace mapperd
