#include "tests/unit/verify/scenes.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "fmt/core.h"

namespace mapperd::scenes {
namespace {

using Neighbours = std::vector<std::vector<std::pair<PortNum, Row>>>;

Neighbours NeighboursIn(const Fabric& fabric) {
  Neighbours neighbours(fabric.switches().size());
  for (Row row = 0; row < neighbours.size(); ++row) {
    const std::vector<Port>& ports = fabric.SwitchAt(row).ports;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      if (!ports[number].LinkIsUp()) continue;
      if (const auto peer = fabric.RowOf(ports[number].peer->node)) {
        neighbours[row].emplace_back(static_cast<PortNum>(number), *peer);
      }
    }
  }
  return neighbours;
}

// For each switch, its ports that lead closer to `target`.
std::vector<Entries> PortsToward(const Neighbours& neighbours, Row target) {
  std::vector<Entries> ports(neighbours.size());
  std::vector<int> distance(neighbours.size(), -1);
  distance[target] = 0;
  std::vector<Row> queue = {target};
  for (std::size_t done = 0; done < queue.size(); ++done) {
    const Row row = queue[done];
    for (const auto& [port, peer] : neighbours[row]) {
      if (distance[peer] < 0) {
        distance[peer] = distance[row] + 1;
        queue.push_back(peer);
      }
      if (distance[peer] < distance[row]) ports[row].push_back(port);
    }
  }
  return ports;
}

Routes RouteOver(const Fabric& fabric, const Neighbours& neighbours) {
  Routes routes = Align({}, fabric);
  std::vector<std::vector<const EndPort*>> ends(neighbours.size());
  for (const EndPort& end : fabric.end_ports()) {
    if (end.row) ends[*end.row].push_back(&end);
  }
  for (Row target = 0; target < ends.size(); ++target) {
    const std::vector<Entries> ports = PortsToward(neighbours, target);
    for (const EndPort* end : ends[target]) {
      for (std::uint8_t offset = 0; offset < 1 << end->lmc; ++offset) {
        Entries entries(ports.size(), kNoRoute);
        for (Row row = 0; row < ports.size(); ++row) {
          // A host's number, in the base of the tree, is its leaf's followed by its port's.
          const std::size_t digit = ends[row].size() > 1 ? Raw(end->switch_port) : target;
          if (!ports[row].empty()) entries[row] = ports[row][(digit + offset) % ports[row].size()];
        }
        entries[target] = end->switch_port;
        routes.columns[*routes.IndexOf({end->guid, offset})] = MakeColumn(std::move(entries));
      }
    }
  }
  return routes;
}

// A fabric's nodes, open to change.
class MutableFabric {
 public:
  explicit MutableFabric(const Fabric& fabric)
      : nodes_(fabric.nodes().begin(), fabric.nodes().end()) {}

  Node& node(Guid guid) { return *std::ranges::find(nodes_, guid, &Node::guid); }
  Port& port(PortId id) { return node(id.node).port(id.port); }

  void Cut(PortId id) {
    if (!port(id).peer) return;
    for (const PortId end : {id, *port(id).peer}) {
      port(end).state = PortState::kDown;
      port(end).down_since = Time{};
    }
  }

  void SwapCables(PortId a, PortId b) {
    if (a == b || !port(a).LinkIsUp() || !port(b).LinkIsUp() || port(a).peer == b) return;
    std::swap(port(a).peer, port(b).peer);
    for (const PortId end : {a, b}) port(*port(end).peer).peer = end;
  }

  void Forget(Guid guid) {
    for (const Port& own : node(guid).ports) {
      if (own.peer && own.peer->node != guid) port(*own.peer) = {};
    }
    std::erase_if(nodes_, [&](const Node& other) { return other.guid == guid; });
  }

  Fabric Finish() { return Fabric(std::move(nodes_)); }

 private:
  std::vector<Node> nodes_;
};

const Node& Named(const Fabric& fabric, std::string_view name) {
  for (const Node& node : fabric.nodes()) {
    if (node.description == name || node.description == fmt::format("{} HCA-1", name)) return node;
  }
  throw std::logic_error(fmt::format("no node is called {}", name));
}

}  // namespace

Routes ShortestPaths(const Fabric& fabric) { return RouteOver(fabric, NeighboursIn(fabric)); }

Routes SpanningTree(const Fabric& fabric) {
  const Neighbours all = NeighboursIn(fabric);
  Neighbours tree(all.size());
  for (Row root = 0; root < all.size(); ++root) {
    if (!tree[root].empty()) continue;
    const std::vector<Entries> up = PortsToward(all, root);
    for (Row row = 0; row < all.size(); ++row) {
      if (up[row].empty()) continue;
      const PortId parent = *fabric.SwitchAt(row).port(up[row].back()).peer;
      tree[row].emplace_back(up[row].back(), *fabric.RowOf(parent.node));
      tree[*fabric.RowOf(parent.node)].emplace_back(parent.port, row);
    }
  }
  return RouteOver(fabric, tree);
}

Routes FatTreeRoutes(const Fabric& fabric) {
  Routes routes = ShortestPaths(fabric);
  const Routes tree = SpanningTree(fabric);
  for (std::size_t column = 0; column < routes.columns.size(); ++column) {
    if (fabric.FindEndPort(routes.destinations[column].port)->role != EndPort::Role::kHost) {
      routes.columns[column] = tree.columns[column];
    }
  }
  return routes;
}

FabricBuilder Ring(int switches) {
  FabricBuilder builder;
  std::vector<Guid> ring;
  for (int i = 0; i < switches; ++i) {
    ring.push_back(builder.AddSwitch(fmt::format("s{}", i), 4));
    builder.Connect(ring.back(), builder.AddHost(fmt::format("h{}", i)));
  }
  for (int i = 0; i < switches; ++i) {
    builder.Connect({ring[i], PortNum{2}}, {ring[(i + 1) % switches], PortNum{3}});
  }
  return builder;
}

const EndPort& End(const Fabric& fabric, std::string_view name) {
  const Node& node = Named(fabric, name);
  return *fabric.FindEndPort(node.ports[node.IsSwitch() ? 0 : 1].guid);
}

PortId At(const Fabric& fabric, std::string_view node, int port) {
  return {Named(fabric, node).guid, static_cast<PortNum>(port)};
}

Write Entry(const Fabric& fabric, std::string_view at, std::string_view to, int port) {
  const std::uint32_t column = *Align({}, fabric).IndexOf({End(fabric, to).guid});
  return {column, *End(fabric, at).row, static_cast<PortNum>(port)};
}

Routes With(const Routes& routes, const std::vector<Write>& writes) {
  Routes written = routes;
  for (const Write& write : writes) written = Apply(std::move(written), {&write, 1});
  return written;
}

Fabric Cut(const Fabric& fabric, PortId port) {
  MutableFabric edited(fabric);
  edited.Cut(port);
  return edited.Finish();
}

Fabric PowerOff(const Fabric& fabric, Guid node) {
  MutableFabric edited(fabric);
  edited.node(node).absent_since = Time{};
  for (std::size_t number = 1; number < edited.node(node).ports.size(); ++number) {
    edited.Cut({node, static_cast<PortNum>(number)});
  }
  return edited.Finish();
}

Story::Story(std::uint64_t seed) : random_(seed) {
  const bool tree = Below(8) == 0;
  MutableFabric edited(tree ? FatTree3(4)
                            : RandomFabric(seed, 2 + Below(Below(2) == 0 ? 5 : 18), 2));
  fabric_ = MutableFabric(edited).Finish();
  for (const EndPort& end : fabric_.end_ports()) {
    // This makes an aggregation node only of an adapter on its switch's last port.
    if (end.role == EndPort::Role::kHost) edited.node(end.id.node).description = "Aggregation Node";
  }
  fabric_ = whole_ = edited.Finish();
  routes_ = tree ? FatTreeRoutes(fabric_) : SpanningTree(fabric_);
}

PortId Story::RandomPort() {
  const std::span<const Node> nodes = fabric_.nodes();
  const Node& node = nodes[Below(nodes.size())];
  return {node.guid, static_cast<PortNum>(1 + Below(node.ports.size() - 1))};
}

void Story::ChangeFabric() {
  const PortId port = RandomPort();
  MutableFabric edited(fabric_);
  switch (Below(8)) {
    case 0:
      fabric_ = PowerOff(fabric_, port.node);
      return;
    case 1:
      fabric_ = whole_;
      return;
    case 2:
      if (fabric_.switches().size() > 2) edited.Forget(port.node);
      break;
    case 3:
    case 4:
      edited.SwapCables(port, RandomPort());
      break;
    default:
      edited.Cut(port);
  }
  fabric_ = edited.Finish();
}

void Story::Advance() {
  const std::size_t event = Below(12);
  if (event < 5) {
    ChangeFabric();
    routes_ = Align(routes_, fabric_);
  }
  if (event == 0 || event == 5 || event == 6) routes_ = SpanningTree(fabric_);
  if (event == 7) routes_ = ShortestPaths(fabric_);
  if (event == 1 || event >= 8) routes_ = With(routes_, RandomWrites(3));
  if (event == 8) routes_.unread = {routes_.switches[Below(routes_.switches.size())]};
}

std::vector<Write> Story::RandomWrites(int count) {
  std::vector<Write> writes;
  std::set<std::pair<std::uint32_t, Row>> written;
  std::uint32_t column = Below(routes_.columns.size());
  for (count = 1 + Below(count); count > 0; --count) {
    if (Below(3) == 0) column = Below(routes_.columns.size());
    const Row row = Below(routes_.switches.size());
    const std::size_t port = Below(Below(10) == 0 ? 256 : fabric_.SwitchAt(row).ports.size());
    if (written.emplace(column, row).second) {
      writes.push_back({column, row, Below(6) == 0 ? kNoRoute : static_cast<PortNum>(port)});
    }
  }
  return writes;
}

}  // namespace mapperd::scenes
