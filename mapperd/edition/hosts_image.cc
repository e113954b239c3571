#include "mapperd/edition/hosts_image.h"

#include <algorithm>
#include <tuple>

#include "mapperd/edition/image.h"
#include "mapperd/fabric/hosts.h"

namespace mapperd::layout {
namespace {

// The slots of a table in which index i has hashes[i]. At most half are taken.
std::vector<std::uint32_t> HashTable(const std::vector<std::uint64_t>& hashes) {
  std::vector<std::uint32_t> slots(std::bit_ceil(2 * hashes.size()), kNone);
  const std::size_t mask = slots.size() - 1;
  for (std::uint32_t index = 0; index < hashes.size(); ++index) {
    std::uint64_t slot = hashes[index];
    while (slots[slot & mask] != kNone) ++slot;
    slots[slot & mask] = index;
  }
  return slots;
}

// In the order of the fabric's end ports, with no host, device or LID yet.
std::vector<Port> PortsOf(const Fabric& fabric) {
  std::vector<Port> ports;
  std::uint32_t column = 0;
  for (const EndPort& end : fabric.end_ports()) {
    Port& port = ports.emplace_back(Port{.guid = Raw(end.guid),
                                         .node = Raw(end.id.node),
                                         .row = end.row.value_or(kNone),
                                         .column = end.row ? column : kNone,
                                         .lmc = end.lmc,
                                         .number = Raw(end.id.port),
                                         .switch_port = Raw(end.switch_port)});
    if (end.row) column += 1 << end.lmc;
    if (end.role == EndPort::Role::kSwitch) continue;
    const mapperd::Port& near = *fabric.Find(end.id);
    const mapperd::Port& far = *fabric.Find(*near.peer);
    port.megabits_per_second = Agreed(MegabitsPerSecond(near), MegabitsPerSecond(far));
    port.mtu = Agreed(near.mtu, far.mtu);
    if (!end.row) port.peer = Raw(far.guid);
  }
  return ports;
}

// Gives each port its LID. As in LidsOf(), a remembered port loses its LID to a present one.
std::vector<std::uint32_t> AssignLids(HostsIndex& index, std::span<Port> ports) {
  std::vector<std::uint32_t> by_lid;
  for (const bool present : {true, false}) {
    for (std::size_t i = 0; i < index.ends.size(); ++i) {
      const EndPort& end = index.ends[i];
      if (end.present != present || !IsUnicast(end.lid)) continue;
      const std::size_t past = std::min(Raw(end.lid) + (1 << end.lmc), kMaxLid + 1);
      if (by_lid.size() < past) by_lid.resize(past, kNone);
      const auto lids = std::span(by_lid).subspan(Raw(end.lid), past - Raw(end.lid));
      const bool taken = std::ranges::any_of(lids, [](std::uint32_t at) { return at != kNone; });
      index.contested_lids |= taken;
      if (taken && !present) continue;
      ports[index.places[i]].lid = Raw(end.lid);
      std::ranges::replace(lids, kNone, index.places[i]);
    }
  }
  return by_lid;
}

std::uint32_t StoredSource(NameSource source) {
  switch (source) {
    case NameSource::kAgent:
      return 3;
    case NameSource::kNameMap:
      return 2;
    case NameSource::kDescription:
      return 1;
    case NameSource::kGuid:
      break;
  }
  return 0;
}

}  // namespace

bool HostsIndex::Serves(const Fabric& fabric, std::span<const Node* const> touched) const {
  if (contested_names && !std::ranges::all_of(touched, &Node::IsSwitch)) return false;
  return std::ranges::equal(ends, fabric.end_ports(), [&](const EndPort& a, const EndPort& b) {
    return std::tie(a.guid, a.id, a.role, a.row) == std::tie(b.guid, b.id, b.role, b.row) &&
           (!contested_lids || a.present == b.present);
  });
}

std::string HostsImage(const Fabric& fabric, HostsIndex& index) {
  index.ends.assign(fabric.end_ports().begin(), fabric.end_ports().end());
  index.places.resize(index.ends.size());
  const std::vector<Port> by_end = PortsOf(fabric);
  ImageBuilder builder;
  builder.AddText("");  // What a Text that is left at zero stands for.
  std::vector<Host> hosts;
  std::vector<Port> ports;
  const auto add_port = [&](const EndPort& end) -> Port& {
    const std::size_t at = &end - fabric.end_ports().data();
    index.places[at] = ports.size();
    return ports.emplace_back(by_end[at]);
  };
  std::vector<std::uint64_t> name_hashes;
  for (const mapperd::Host& host : HostsOf(fabric, index.contested_names)) {
    hosts.push_back({.name = builder.AddText(host.name),
                     .first_port = static_cast<std::uint32_t>(ports.size()),
                     .ports = static_cast<std::uint32_t>(host.ports.size()),
                     .name_source = StoredSource(host.source)});
    for (std::size_t i = 0; i < host.ports.size(); ++i) {
      Port& port = add_port(*host.ports[i]);
      port.host = hosts.size() - 1;
      port.device = builder.AddText(host.devices[i]);
    }
    name_hashes.push_back(HashName(host.name));
  }
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost) add_port(end);
  }
  std::vector<Leaf> leaves;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    leaves.push_back({Raw(node.guid), builder.AddText(DisplayName(node))});
  }
  std::vector<std::uint64_t> guid_hashes(ports.size());
  std::ranges::transform(ports, guid_hashes.begin(), HashGuid, &Port::guid);

  const std::vector<std::uint32_t> by_lid = AssignLids(index, ports);
  const std::vector<std::uint32_t> by_name = HashTable(name_hashes);
  const std::vector<std::uint32_t> by_guid = HashTable(guid_hashes);
  builder.Add(Kind::kHosts, hosts);
  builder.Add(Kind::kPorts, ports);
  builder.Add(Kind::kLeaves, leaves);
  builder.Add(Kind::kHostsByName, by_name);
  builder.Add(Kind::kPortsByGuid, by_guid);
  builder.Add(Kind::kPortsByLid, by_lid);
  return std::move(builder).Finish();
}

void SetStates(const Fabric& fabric, const Node& node, const HostsIndex& index,
               std::vector<std::uint8_t>& states) {
  for (const mapperd::Port& port : node.ports) {
    const EndPort* end = port.guid == Guid{} ? nullptr : fabric.FindEndPort(port.guid);
    if (!end || end->id.node != node.guid) continue;
    const PortState state = node.IsSwitch() ? PortState::kActive : node.port(end->id.port).state;
    // PortInfo counts from 1.
    states[index.places[end - fabric.end_ports().data()]] =
        Raw(end->present ? state : PortState::kDown) + 1;
  }
}

std::string StatesImage(const std::vector<std::uint8_t>& states) {
  ImageBuilder builder;
  builder.Add(Kind::kPortStates, states);
  return std::move(builder).Finish();
}

}  // namespace mapperd::layout
