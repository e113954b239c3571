#include "common/mapfile/hosts_image.h"

#include <algorithm>
#include <tuple>

#include "common/mapfile/host_details.h"
#include "core/fabric/host_report.h"

namespace mapperd::layout {
namespace {

// Returns the slots of a hash table in which index i has the hash hashes[i]. It is at most half
// full.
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

std::vector<std::uint32_t> AddressTable(const HostDetails& details) {
  std::vector<std::uint64_t> hashes(details.unique_addresses.size());
  std::ranges::transform(details.unique_addresses, hashes.begin(), [&](std::uint32_t index) {
    return HashAddress(details.addresses[index].bytes);
  });
  std::vector<std::uint32_t> slots = HashTable(hashes);
  for (std::uint32_t& slot : slots) {
    if (slot != kNone) slot = details.unique_addresses[slot];
  }
  return slots;
}

// Returns a record for each of the fabric's end ports, in their order, with no host, device or LID
// yet.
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
    port.megabits_per_second = LinkValue(MegabitsPerSecond(near), MegabitsPerSecond(far));
    port.mtu = LinkValue(near.mtu, far.mtu);
    port.rate = LinkValue(RateOf(near), RateOf(far));
    if (!end.row) port.peer = Raw(far.guid);
  }
  return ports;
}

// Gives each port its LID, and returns the table of ports by LID. As in LidsOf(), an absent port
// that is only remembered loses its LID to a present port.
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
      index.has_lid_conflicts |= taken;
      if (taken && !present) continue;
      ports[index.port_indexes[i]].lid = Raw(end.lid);
      std::ranges::replace(lids, kNone, index.port_indexes[i]);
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

bool HostsIndex::IsValidFor(const Map& map, std::span<const Node* const> changed) const {
  if (paths != map.paths) return false;
  if (has_name_conflicts && !std::ranges::all_of(changed, &Node::IsSwitch)) return false;
  return std::ranges::equal(ends, map.fabric.end_ports(), [&](const EndPort& a, const EndPort& b) {
    return std::tie(a.guid, a.id, a.role, a.row) == std::tie(b.guid, b.id, b.role, b.row) &&
           (!has_lid_conflicts || a.present == b.present);
  });
}

std::string HostsImage(const Map& map, HostsIndex& index) {
  const Fabric& fabric = map.fabric;
  index.paths = map.paths;
  index.ends.assign(fabric.end_ports().begin(), fabric.end_ports().end());
  index.port_indexes.resize(index.ends.size());
  const std::vector<Port> by_end = PortsOf(fabric);
  ImageBuilder builder;
  builder.AddText("");  // A default Text then reads as "".
  std::vector<Host> hosts;
  std::vector<Port> ports;
  const auto add_port = [&](const EndPort& end) -> Port& {
    const std::size_t at = &end - fabric.end_ports().data();
    index.port_indexes[at] = ports.size();
    return ports.emplace_back(by_end[at]);
  };
  std::vector<std::uint64_t> name_hashes;
  const std::vector<mapperd::Host> named = HostsOf(fabric, index.has_name_conflicts);
  for (const mapperd::Host& host : named) {
    const Node* reporter = ReporterOf(fabric, host);
    index.reporters.push_back(reporter ? reporter->guid : Guid{});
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

  const HostDetails details(map, named, builder);
  name_hashes.insert(name_hashes.end(), details.alias_hashes.begin(), details.alias_hashes.end());
  const std::vector<std::uint32_t> by_address = AddressTable(details);
  const std::vector<std::uint32_t> by_lid = AssignLids(index, ports);
  const std::vector<std::uint32_t> by_name = HashTable(name_hashes);
  const std::vector<std::uint32_t> by_guid = HashTable(guid_hashes);
  builder.Add(Kind::kHosts, hosts);
  builder.Add(Kind::kPorts, ports);
  builder.Add(Kind::kLeaves, leaves);
  builder.Add(Kind::kHostsByName, by_name);
  builder.Add(Kind::kPortsByGuid, by_guid);
  builder.Add(Kind::kPortsByLid, by_lid);
  builder.Add(Kind::kSubnet, std::span(&details.subnet, 1));
  builder.Add(Kind::kKeyTables, details.key_tables);
  builder.Add(Kind::kKeys, details.keys);
  builder.Add(Kind::kPlaces, details.places);
  builder.Add(Kind::kPortDetails, details.ports);
  builder.Add(Kind::kAddresses, details.addresses);
  builder.Add(Kind::kAliases, details.aliases);
  builder.Add(Kind::kAddressesByBytes, by_address);
  return std::move(builder).Finish();
}

void SetStates(const Fabric& fabric, const Node& node, const HostsIndex& index,
               std::vector<std::uint8_t>& states) {
  for (const mapperd::Port& port : node.ports) {
    const EndPort* end = port.guid == Guid{} ? nullptr : fabric.FindEndPort(port.guid);
    if (!end || end->id.node != node.guid) continue;
    const PortState state = node.IsSwitch() ? PortState::kActive : node.port(end->id.port).state;
    // The file has PortInfo's values, which start at 1.
    states[index.port_indexes[end - fabric.end_ports().data()]] =
        Raw(end->present ? state : PortState::kDown) + 1;
  }
}

std::string StatesImage(const Map& map, const HostsIndex& index,
                        const std::vector<std::uint8_t>& states) {
  const Fabric& fabric = map.fabric;
  std::vector<std::uint64_t> incarnations;
  for (std::size_t host = 0; host < index.reporters.size(); ++host) {
    if (index.reporters[host] == Guid{}) continue;
    incarnations.resize(index.reporters.size());
    incarnations[host] = fabric.Find(index.reporters[host])->reported.host->incarnation;
  }
  std::vector<std::uint32_t> drained;
  for (std::size_t end = 0; !map.policy.drained_nodes.empty() && end < index.ends.size(); ++end) {
    if (map.policy.drained_nodes.contains(index.ends[end].id.node)) {
      drained.push_back(index.port_indexes[end]);
    }
  }
  std::ranges::sort(drained);
  std::vector<Row> adaptive;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    if (node.adaptive && !node.absent_since) adaptive.push_back(row);
  }
  ImageBuilder builder;
  builder.Add(Kind::kPortStates, states);
  builder.Add(Kind::kIncarnations, incarnations);
  builder.Add(Kind::kDrainedPorts, drained);
  builder.Add(Kind::kAdaptiveRows, adaptive);
  return std::move(builder).Finish();
}

}  // namespace mapperd::layout
