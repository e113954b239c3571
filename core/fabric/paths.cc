#include "core/fabric/paths.h"

#include <algorithm>
#include <deque>
#include <numeric>

namespace mapperd {
namespace {

// Returns each leaf's position in leaf order, by hierarchical clustering with union-find. Switches
// are grouped by the cables within one hop of a leaf, then within two hops, and so on. The groups
// nest, and each takes the position of its first leaf.
std::vector<std::uint32_t> PlaceSwitches(const Fabric& fabric, const std::vector<bool>& is_leaf) {
  const Row rows = fabric.switches().size();
  std::vector<std::vector<Row>> members(rows);  // The leaves of each group, in order.
  std::vector<Row> group(rows);
  std::iota(group.begin(), group.end(), 0);
  const auto find = [&](Row row) {
    while (group[row] != row) row = group[row] = group[group[row]];
    return row;
  };
  std::vector<Row> tier;
  std::vector<bool> seen = is_leaf;
  for (Row row = 0; row < rows; ++row) {
    if (!is_leaf[row]) continue;
    tier.push_back(row);
    members[row] = {row};
  }
  std::vector<Row> groups = tier;  // The groups with leaves, ordered by first leaf.
  while (!tier.empty()) {
    std::vector<Row> above;
    for (const Row row : tier) {
      for (const Port& port : fabric.SwitchAt(row).ports) {
        const auto peer = port.peer ? fabric.RowOf(port.peer->node) : std::nullopt;
        if (!peer) continue;
        group[find(*peer)] = find(row);
        if (!seen[*peer]) above.push_back(*peer);
        seen[*peer] = true;
      }
    }
    std::vector<std::vector<Row>> merged(rows);
    std::vector<Row> merged_groups;
    for (const Row old : groups) {
      std::vector<Row>& leaves = merged[find(old)];
      if (leaves.empty()) merged_groups.push_back(find(old));
      leaves.insert(leaves.end(), members[old].begin(), members[old].end());
    }
    members = std::move(merged);
    groups = std::move(merged_groups);
    tier = std::move(above);
  }
  std::vector<std::uint32_t> place(rows);
  std::uint32_t next = 0;
  for (const Row last : groups) {
    for (const Row leaf : members[last]) place[leaf] = next++;
  }
  return place;
}

}  // namespace

absl::flat_hash_map<Guid, DirectedRoute> DirectedRoutes(const Fabric& fabric, Guid origin) {
  absl::flat_hash_map<Guid, DirectedRoute> routes;
  const EndPort* start = fabric.FindEndPort(origin);
  if (!start || !start->present || !start->row) return routes;
  routes.reserve(fabric.switches().size());
  DirectedRoute& first = routes[fabric.switches()[*start->row]];
  if (start->role != EndPort::Role::kSwitch) first.push_back(start->id.port);

  std::vector<bool> seen(fabric.switches().size());
  seen[*start->row] = true;
  for (std::deque<Row> queue = {*start->row}; !queue.empty(); queue.pop_front()) {
    const Node& node = fabric.SwitchAt(queue.front());
    DirectedRoute route = routes[node.guid];
    if (route.size() == kMaxDirectedHops) continue;
    route.emplace_back();
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      const auto row = port.LinkIsUp() ? fabric.RowOf(port.peer->node) : std::nullopt;
      if (!row || seen[*row]) continue;
      seen[*row] = true;
      route.back() = static_cast<PortNum>(number);
      routes[port.peer->node] = route;
      queue.push_back(*row);
    }
  }
  return routes;
}

std::vector<const EndPort*> HostsInLeafOrder(const Fabric& fabric) {
  std::vector<const EndPort*> hosts;
  std::vector<bool> is_leaf(fabric.switches().size());
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost || !end.row) continue;
    hosts.push_back(&end);
    is_leaf[*end.row] = true;
  }
  const std::vector<std::uint32_t> place = PlaceSwitches(fabric, is_leaf);
  std::ranges::sort(
      hosts, {}, [&](const EndPort* end) { return std::pair(place[*end->row], end->switch_port); });
  return hosts;
}

}  // namespace mapperd
