#include "tools/sim/maps.h"

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/router.h"
#include "fmt/core.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

Map Succeed(Map map, Fabric fabric) {
  map.epoch = Epoch{Raw(map.epoch) + 1};
  map.changed_at += 1s;
  map.fabric = std::move(fabric);
  Routing& routing = map.routing;
  if (!routing.homes.empty()) {
    Routes homes = routing.routes;
    homes.columns = routing.homes;
    routing.homes = Align(homes, map.fabric).columns;
  }
  routing.routes = Align(routing.routes, map.fabric);
  return map;
}

// Changes a node's own fields, and gives a switch a new port with a new node on it.
Fabric Tinker(const Fabric& fabric, std::mt19937_64& random) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  Node& node = nodes[random() % nodes.size()];
  node.description = {'\0', '\xff', static_cast<char>(random())};
  node.mapped_name = random() % 2 ? "" : "caf\xe9";
  node.system_image = Guid{random()};
  node.vendor_id = random();
  node.device_id = random();
  node.enhanced_port0 = random() % 2;
  node.adaptive = node.IsSwitch() && node.enhanced_port0;
  Port& port = node.ports.back();
  port.lid = static_cast<Lid>(random());
  port.lmc = random() % 3;
  port.lanes = random();
  port.speed = static_cast<Speed>(random() % 9);
  port.mtu = random();
  if (port.LinkIsUp()) port.state = static_cast<PortState>(1 + random() % 3);
  if (node.IsSwitch() && !node.absent_since) {
    Node added{.guid = Guid{random() >> (random() % 16)},
               .kind = static_cast<NodeKind>(random() % 3),
               .ports = std::vector<Port>(3)};
    added.ports[added.IsSwitch() ? 0 : 1].guid = added.guid;
    added.ports[1].peer = {node.guid, static_cast<PortNum>(node.ports.size())};
    added.ports[1].state = PortState::kInit;
    node.ports.push_back({.state = PortState::kInit, .peer = PortId{added.guid, PortNum{1}}});
    nodes.push_back(std::move(added));
  }
  return Fabric(std::move(nodes), {{Guid{random()}, static_cast<SubnetManager::State>(random() % 4),
                                    static_cast<std::uint8_t>(random() % 16)}});
}

void Scribble(Column& column, std::mt19937_64& random) {
  Entries entries = *column;
  for (std::size_t left = random() % 2 ? 1 : entries.size(); left > 0; --left) {
    entries[random() % entries.size()] = static_cast<PortNum>(random());
  }
  column = MakeColumn(std::move(entries));
}

}  // namespace

Map FirstMap(Fabric fabric) {
  Map map{.cluster = "alpha",
          .epoch = Epoch{1},
          .mode = Mode::kRoute,
          .changed_at = Time{1'700'000'000s},
          .fabric = std::move(fabric)};
  map.routing = RouteFabric(map.fabric);
  return map;
}

Map NextMap(const Map& map, const Fabric& seen) {
  return Succeed(map, Remember(map.fabric, seen, map.changed_at, 24h));
}

Map RandomNextMap(const Map& map, std::mt19937_64& random) {
  const auto one_in = [&](unsigned n) { return random() % n == 0; };
  Fabric fabric = one_in(2) ? Tinker(map.fabric, random) : map.fabric;
  if (one_in(5)) {
    const Guid victim = fabric.nodes()[random() % fabric.nodes().size()].guid;
    const Fabric seen = WithoutNodes(Present(fabric), {&victim, 1});
    if (seen.switches().size() > 2) fabric = Remember(fabric, seen, map.changed_at, 5s);
  }
  if (const std::vector<Host> hosts = HostsOf(fabric); !hosts.empty() && one_in(3)) {
    Host host = hosts[random() % hosts.size()];
    if (one_in(4)) host.name = hosts[0].name;
    const std::array reports = {ReportOf(host, random() % 3)};
    fabric = WithReports(fabric, reports).value_or(fabric);
  }
  Map next = Succeed(map, std::move(fabric));
  Routing& routing = next.routing;
  std::vector<Column>& columns = routing.routes.columns;
  if (one_in(8)) routing.homes = one_in(3) ? std::vector<Column>() : columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (one_in(6)) Scribble(columns[i], random);
    if (routing.homes.empty()) continue;
    if (one_in(12)) Scribble(routing.homes[i], random);
    if (one_in(12)) columns[i] = routing.homes[i];
    if (one_in(12)) routing.homes[i] = columns[i];
  }
  const Guid some_switch = routing.routes.switches[random() % routing.routes.switches.size()];
  const PortId some_port{some_switch, static_cast<PortNum>(1 + random() % 8)};
  if (one_in(4)) routing.routes.unread.assign(random() % 2, some_switch);
  if (one_in(4)) std::ranges::shuffle(routing.order, random);
  if (one_in(4)) routing.home_order = one_in(2) ? routing.order : std::vector<Guid>();
  if (one_in(4)) routing.fit = static_cast<Routing::Fit>(random() % 3);
  if (one_in(4)) next.mode = static_cast<Mode>(random() % 2);
  if (one_in(4)) next.policy = one_in(3) ? Policy{} : Policy{{some_port}, {some_switch}, one_in(2)};
  if (one_in(4)) next.holds.assign(random() % 2, {some_port, int(random() % 9), one_in(2)});
  if (one_in(9)) next.cluster += '\x80';
  next.unhealthy_links = next.policy.frozen ? std::set{some_port} : std::set<PortId>();
  return next;
}

std::vector<Map> RandomHistory(std::uint64_t seed, std::size_t count) {
  std::mt19937_64 random(seed);
  std::vector<Map> maps = {FirstMap(RandomFabric(seed, seed % 4 == 0 ? 40 : 8))};
  while (maps.size() < count) maps.push_back(RandomNextMap(maps.back(), random));
  return maps;
}

std::shared_ptr<const HostReport> ReportOf(const Host& host, std::uint64_t incarnation) {
  HostReport report{host.name, incarnation};
  for (const EndPort* end : host.ports) {
    report.ports.push_back({end->guid, fmt::format("mlx5_{}", report.ports.size()), end->id.port});
  }
  std::ranges::sort(report.ports, {}, &HostReport::Port::guid);
  const int lid = Raw(host.ports[0]->lid);
  report.interfaces = {
      {"ib0", host.ports[0]->guid, {fmt::format("10.1.{}.{}/16", lid / 256, lid % 256)}}};
  return std::make_shared<const HostReport>(std::move(report));
}

EpochRecord RecordOf(const Map& map) {
  return {.epoch = map.epoch,
          .at = map.changed_at,
          .cause = "change " + std::to_string(Raw(map.epoch)),
          .routes = {.broken = 1, .moved = 2, .excess = 3},
          .paused = 4,
          .waves = 5,
          .blocks = 6,
          .steps = {{StepKind::kProbe, 7us}, {StepKind::kRoute, 8us}}};
}

Guid FirstAdapter(const Fabric& fabric) {
  return std::ranges::find(fabric.nodes(), NodeKind::kAdapter, &Node::kind)->guid;
}

}  // namespace mapperd::test
