#include "core/fabric/generate.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <stdexcept>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Locally administered, so no real device has them.
constexpr std::uint64_t kSwitchGuids = 0x0200'0001'0000'0000;
constexpr std::uint64_t kAdapterGuids = 0x0200'0002'0000'0000;
constexpr std::uint64_t kGuidsPerNode = 0x100;
constexpr std::uint64_t kCutSeed = 1;

// The C++ standard fixes the output of its engines, but not that of its distributions.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : engine_(seed) {}
  int Below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  bool OneIn(int times) { return Below(times) == 0; }
  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

 private:
  std::mt19937_64 engine_;
};

PortId FreePort(const Node& node, std::optional<PortId> taken = std::nullopt) {
  for (std::size_t number = 1; number < node.ports.size(); ++number) {
    const PortId id{node.guid, static_cast<PortNum>(number)};
    if (!node.ports[number].peer && id != taken) return id;
  }
  throw std::logic_error(DisplayName(node) + " has no free port");
}

std::string HostName(int number) { return fmt::format("node{:04}", number); }

std::vector<Guid> AddSwitches(FabricBuilder& builder, std::string_view prefix, int count, int ports,
                              int hosts_each = 0) {
  std::vector<Guid> switches;
  for (int i = 0; i < count; ++i) {
    switches.push_back(builder.AddSwitch(fmt::format("{}{:03}", prefix, i + 1), ports));
    for (int host = 1; host <= hosts_each; ++host) {
      builder.Connect(switches.back(), builder.AddHost(HostName(i * hosts_each + host)));
    }
  }
  return switches;
}

// One family of fabrics, with a size parameter from `min` to `max`. `max` is the largest that fits
// the unicast LIDs and a switch's ports.
struct Shape {
  std::string_view name;
  int min;
  int max;
  int (*hosts)(int n);
  Fabric (*build)(int n);
};

constexpr std::array<Shape, 5> kShapes = {{
    {"ft2", 1, 127, [](int n) { return 2 * n * n; }, [](int n) { return FatTree2(2 * n); }},
    {"ft3", 2, 28, [](int n) { return 2 * n * n * n; }, [](int n) { return FatTree3(2 * n); }},
    {"torus", 3, 21, [](int n) { return 4 * n * n * n; }, [](int n) { return Torus(n, 4); }},
    {"hyperx", 7, 7, [](int n) { return 12 * 8 * n; }, [](int n) { return HyperX(12, 8, n); }},
    {"dragonfly", 1, 10, [](int n) { return 2 * n * n * (2 * n * n + 1); }, Dragonfly},
}};

}  // namespace

Node& FabricBuilder::Add(Guid guid, NodeKind kind, std::string description, int ports) {
  if (ports < 1 || ports > kMaxPorts) throw std::logic_error("a node has 1 to 254 ports");
  return nodes_[guid] = {.guid = guid,
                         .kind = kind,
                         .system_image = guid,
                         .description = std::move(description),
                         .ports = std::vector<Port>(ports + 1)};
}

Guid FabricBuilder::AddSwitch(std::string description, int ports) {
  const Guid guid{kSwitchGuids + ++switches_ * kGuidsPerNode};
  Add(guid, NodeKind::kSwitch, std::move(description), ports).ports[0] = {
      .guid = guid, .state = PortState::kActive};
  return guid;
}

Guid FabricBuilder::AddAdapter(std::string description, int ports) {
  const Guid guid{kAdapterGuids + ++adapters_ * kGuidsPerNode};
  return Add(guid, NodeKind::kAdapter, std::move(description), ports).guid;
}

Guid FabricBuilder::AddHost(std::string_view name, int ports) {
  return AddAdapter(fmt::format("{} HCA-1", name), ports);
}

void FabricBuilder::Connect(PortId a, PortId b, std::uint8_t lanes, Speed speed) {
  for (const auto& [here, there] : {std::pair(a, b), std::pair(b, a)}) {
    Node& owner = node(here.node);
    Port& port = owner.ports.at(Raw(here.port));
    if (port.peer || here.port == PortNum{0}) {
      throw std::logic_error(
          fmt::format("{} port {} is not free", DisplayName(owner), Raw(here.port)));
    }
    if (!owner.IsSwitch()) port.guid = Guid{Raw(here.node) + Raw(here.port)};
    port.state = PortState::kActive;
    port.lanes = lanes;
    port.speed = speed;
    port.mtu = 4096;
    port.peer = there;
  }
}

void FabricBuilder::Connect(Guid a, Guid b, std::uint8_t lanes, Speed speed) {
  const PortId first = FreePort(node(a));
  Connect(first, FreePort(node(b), first), lanes, speed);
}

Fabric FabricBuilder::Build() const {
  std::vector<Node> nodes;
  nodes.reserve(nodes_.size());
  int next = 1;
  for (const auto& [guid, added] : nodes_) {
    nodes.push_back(added);
    for (const Port& port : added.ports) {
      if (IsUnicast(port.lid)) next = std::max(next, Raw(port.lid) + (1 << port.lmc));
    }
  }
  for (Node& added : nodes) {
    for (Port& port : added.ports) {
      if (port.guid == Guid{} || port.lid != Lid{}) continue;
      const int count = 1 << port.lmc;
      const int first = (next + count - 1) / count * count;
      next = first + count;
      if (next > kMaxLid + 1) throw std::logic_error("the fabric needs more LIDs than there are");
      port.lid = static_cast<Lid>(first);
    }
  }
  return Fabric(std::move(nodes));
}

Fabric FatTree2(int radix) {
  FabricBuilder builder;
  const auto leaves = AddSwitches(builder, "leaf", radix, radix, radix / 2);
  const auto spines = AddSwitches(builder, "spine", radix / 2, radix);
  for (const Guid leaf : leaves) {
    for (const Guid spine : spines) builder.Connect(leaf, spine);
  }
  return builder.Build();
}

Fabric FatTree3(int radix) {
  const int half = radix / 2;
  FabricBuilder builder;
  const auto leaves = AddSwitches(builder, "leaf", radix * half, radix, half);
  const auto spines = AddSwitches(builder, "spine", radix * half, radix);
  const auto cores = AddSwitches(builder, "core", half * half, radix);
  for (int leaf = 0; leaf < radix * half; ++leaf) {
    for (int up = 0; up < half; ++up)
      builder.Connect(leaves[leaf], spines[leaf / half * half + up]);
  }
  for (int spine = 0; spine < radix * half; ++spine) {
    for (int up = 0; up < half; ++up)
      builder.Connect(spines[spine], cores[spine % half * half + up]);
  }
  return builder.Build();
}

Fabric Torus(int side, int hosts_per_switch) {
  FabricBuilder builder;
  const int count = side * side * side;
  const auto switches =
      AddSwitches(builder, "switch", count, hosts_per_switch + 6, hosts_per_switch);
  for (int i = 0; i < count; ++i) {
    int port = hosts_per_switch + 1;
    for (const int stride : {1, side, side * side}) {
      const int next = i / stride % side == side - 1 ? i - (side - 1) * stride : i + stride;
      builder.Connect({switches[i], static_cast<PortNum>(port)},
                      {switches[next], static_cast<PortNum>(port + 1)});
      port += 2;
    }
  }
  return builder.Build();
}

Fabric HyperX(int rows, int columns, int hosts_per_switch) {
  FabricBuilder builder;
  const auto switches = AddSwitches(builder, "switch", rows * columns,
                                    hosts_per_switch + rows + columns - 2, hosts_per_switch);
  for (int a = 0; a < rows * columns; ++a) {
    for (int b = a + 1; b < rows * columns; ++b) {
      if (a / columns == b / columns || a % columns == b % columns) {
        builder.Connect(switches[a], switches[b]);
      }
    }
  }
  return builder.Build();
}

Fabric Dragonfly(int n) {
  const int size = 2 * n;
  const int groups = size * n + 1;
  FabricBuilder builder;
  const auto switches = AddSwitches(builder, "switch", groups * size, 4 * n - 1, n);
  for (int a = 0; a < groups * size; ++a) {
    for (int b = a + 1; b / size == a / size; ++b) builder.Connect(switches[a], switches[b]);
  }
  // A group's global links lead to the other groups in ascending order, n from each switch.
  for (int a = 0; a < groups; ++a) {
    for (int b = a + 1; b < groups; ++b) {
      builder.Connect(switches[a * size + (b - 1) / n], switches[b * size + a / n]);
    }
  }
  return builder.Build();
}

Fabric CutCables(const Fabric& fabric, int percent, std::uint64_t seed) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  const auto index = [&](Guid node) { return fabric.Find(node) - fabric.nodes().data(); };
  std::vector<std::pair<PortId, PortId>> cables;
  for (const Node& node : nodes) {
    for (std::size_t number = 1; node.IsSwitch() && number < node.ports.size(); ++number) {
      const PortId id{node.guid, static_cast<PortNum>(number)};
      const Port& port = node.ports[number];
      if (port.LinkIsUp() && id < *port.peer && fabric.RowOf(port.peer->node)) {
        cables.emplace_back(id, *port.peer);
      }
    }
  }
  Rng(seed).Shuffle(cables);

  // Kruskal's algorithm takes a spanning tree from the front of the list. The cuts are taken from
  // the back of the remaining cables.
  std::vector<std::size_t> group(nodes.size());
  std::iota(group.begin(), group.end(), 0);
  const auto root = [&](Guid node) {
    std::size_t i = index(node);
    while (group[i] != i) i = group[i] = group[group[i]];
    return i;
  };
  std::vector<std::pair<PortId, PortId>> spare;
  for (const auto& [a, b] : cables) {
    if (root(a.node) == root(b.node)) spare.emplace_back(a, b);
    group[root(a.node)] = root(b.node);
  }
  for (auto cuts = (cables.size() * percent + 50) / 100; cuts > 0 && !spare.empty(); --cuts) {
    for (const PortId end : {spare.back().first, spare.back().second}) {
      nodes[index(end.node)].port(end.port) = {};
    }
    spare.pop_back();
  }
  return Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

Fabric RandomFabric(std::uint64_t seed, int switches, int max_hosts_per_switch) {
  Rng rng(seed);
  std::vector<int> order(switches);
  std::iota(order.begin(), order.end(), 0);
  rng.Shuffle(order);
  std::vector<std::pair<int, int>> cables;
  for (int i = 1; i < switches; ++i) cables.emplace_back(order[i], order[rng.Below(i)]);
  for (int extra = rng.Below(2 * switches + 1); extra > 0; --extra) {
    const int a = rng.Below(switches);
    const int b = rng.OneIn(12) ? a : rng.Below(switches);
    const bool parallel = !cables.empty() && rng.OneIn(5);
    cables.push_back(parallel ? cables[rng.Below(cables.size())] : std::pair(a, b));
  }
  rng.Shuffle(cables);

  FabricBuilder builder;
  std::vector<Guid> guids = AddSwitches(builder, "switch", switches, kMaxPorts);
  const auto connect = [&](Guid a, Guid b) {
    const std::uint8_t lanes = rng.OneIn(12) ? 1 : 4;
    builder.Connect(a, b, lanes, rng.OneIn(4) ? Speed::kEdr : Speed::kHdr);
  };
  int hosts = 0;
  const auto add_host = [&](Guid leaf) {
    const bool dual = rng.OneIn(10);
    const Guid host = builder.AddHost(HostName(++hosts), dual ? 2 : 1);
    connect(leaf, host);
    if (dual) connect(guids[rng.Below(switches)], host);
    if (rng.OneIn(8)) builder.node(host).ports[1].lmc = 1 + rng.Below(2);
  };
  for (const Guid leaf : guids) {
    if (rng.OneIn(3)) continue;
    for (int count = rng.Below(max_hosts_per_switch + 1); count > 0; --count) add_host(leaf);
  }
  while (hosts < 2) add_host(guids[rng.Below(switches)]);
  for (const auto& [a, b] : cables) connect(guids[a], guids[b]);
  for (const Guid guid : guids) {
    Node& node = builder.node(guid);
    node.ports.resize(std::min(Raw(FreePort(node).port) + rng.Below(3), kMaxPorts + 1));
    node.ports.shrink_to_fit();
  }
  return builder.Build();
}

absl::StatusOr<Fabric> Generate(std::string_view name) {
  const std::vector<std::string> parts = absl::StrSplit(std::string(name), '-');
  const auto shape = std::ranges::find(kShapes, parts[0], &Shape::name);
  int hosts = 0;
  int percent = 0;
  const bool cut = parts.size() == 3 && parts[2].starts_with("cut") &&
                   absl::SimpleAtoi(parts[2].substr(3), &percent) && percent <= 100;
  if (shape == kShapes.end() || (parts.size() != 2 && !cut) ||
      !absl::SimpleAtoi(parts[1], &hosts)) {
    return absl::NotFoundError(
        fmt::format("no synthetic fabric is called \"{}\": names look like ft2-648, ft3-1024, "
                    "ft3-1024-cut3, torus-500, hyperx-672 and dragonfly-1056",
                    Printable(name)));
  }
  int n = shape->min;
  while (n < shape->max && shape->hosts(n) < hosts) ++n;
  if (shape->hosts(n) == hosts) {
    return cut ? CutCables(shape->build(n), percent, kCutSeed) : shape->build(n);
  }
  if (n > shape->min && hosts - shape->hosts(n - 1) < std::max(shape->hosts(n) - hosts, 0)) --n;
  return absl::InvalidArgumentError(fmt::format(
      "no {0} fabric has {1} hosts: the nearest is {0}-{2}", shape->name, hosts, shape->hosts(n)));
}

}  // namespace mapperd
