#include "core/fabric/paths.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>
#include <tuple>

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

int PenaltyAt(const PortPenalties& penalties, PortId port) {
  const auto found = penalties.find(port);
  return found == penalties.end() ? 0 : found->second;
}

// Dijkstra's search from the switch at `start`. Of equally cheap routes, the first found is kept.
absl::flat_hash_map<Guid, DirectedRoute> CheapestRoutes(const Fabric& fabric, const EndPort& start,
                                                        const PortPenalties& penalties) {
  absl::flat_hash_map<Guid, DirectedRoute> routes;
  routes.reserve(fabric.switches().size());
  DirectedRoute& first = routes[fabric.switches()[*start.row]];
  if (start.role != EndPort::Role::kSwitch) first.push_back(start.id.port);

  std::vector<std::int64_t> costs(fabric.switches().size(),
                                  std::numeric_limits<std::int64_t>::max());
  using Entry = std::tuple<std::int64_t, std::size_t, Row>;  // Cost, order of arrival, switch.
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  std::size_t arrivals = 0;
  costs[*start.row] = 0;
  open.emplace(0, arrivals++, *start.row);
  while (!open.empty()) {
    const auto [cost, arrival, at] = open.top();
    open.pop();
    const Node& node = fabric.SwitchAt(at);
    DirectedRoute route = routes[node.guid];
    if (cost != costs[at] || route.size() == kMaxDirectedHops) continue;
    const std::int64_t onward = cost + 1 + PenaltyAt(penalties, {node.guid, PortNum{0}});
    route.emplace_back();
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      const auto row = port.LinkIsUp() ? fabric.RowOf(port.peer->node) : std::nullopt;
      if (!row || costs[*row] <= onward) continue;
      route.back() = static_cast<PortNum>(number);
      const std::int64_t total = onward + PenaltyAt(penalties, {node.guid, route.back()});
      if (costs[*row] <= total) continue;
      costs[*row] = total;
      routes[port.peer->node] = route;
      open.emplace(total, arrivals++, *row);
    }
  }
  return routes;
}

}  // namespace

absl::flat_hash_map<Guid, DirectedRoute> DirectedRoutes(const Fabric& fabric, Guid origin,
                                                        const PortPenalties& penalties) {
  const EndPort* start = fabric.FindEndPort(origin);
  if (!start || !start->present || !start->row) return {};
  absl::flat_hash_map<Guid, DirectedRoute> routes = CheapestRoutes(fabric, *start, penalties);
  // A detour may run into the hop limit. The switches beyond it keep their shortest routes.
  const auto is_at_limit = [](const auto& entry) {
    return entry.second.size() == kMaxDirectedHops;
  };
  if (!penalties.empty() && std::ranges::any_of(routes, is_at_limit)) {
    routes.merge(CheapestRoutes(fabric, *start, {}));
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
