#include "mapperd/edition/hosts_image.h"

#include <algorithm>

#include "mapperd/edition/image.h"
#include "mapperd/fabric/host_report.h"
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

// Gives each port its LID. As in LidsOf(), a remembered port loses its LID to a present one.
std::vector<std::uint32_t> AssignLids(std::span<const EndPort> ends, std::span<Port> ports) {
  std::vector<std::uint32_t> by_lid;
  for (const bool present : {true, false}) {
    for (std::uint32_t index = 0; index < ends.size(); ++index) {
      const EndPort& end = ends[index];
      if (end.present != present || !IsUnicast(end.lid)) continue;
      const std::size_t past = std::min(Raw(end.lid) + (1 << end.lmc), kMaxLid + 1);
      if (by_lid.size() < past) by_lid.resize(past, kNone);
      const auto lids = std::span(by_lid).subspan(Raw(end.lid), past - Raw(end.lid));
      const bool taken = std::ranges::any_of(lids, [](std::uint32_t i) { return i != kNone; });
      if (present || !taken) ports[index].lid = Raw(end.lid);
      if (present || !taken) std::ranges::replace(lids, kNone, index);
    }
  }
  return by_lid;
}

void AppendSized(std::string_view text, std::string& names) {
  const std::uint16_t size = text.size();
  names += BytesOf(std::span(&size, 1));
  names += text;
}

// Reports need only be told apart: `groups` numbers them as they come.
void AppendNames(const Node& node, const EndPort& end,
                 absl::flat_hash_map<Reported, std::uint32_t>& groups, std::string& names) {
  const HostReport* report = node.reported.host.get();
  const bool absent = !node.IsSwitch() && node.absent_since;
  names += static_cast<char>(Raw(end.role) << 2 | absent << 1 | (report != nullptr));
  AppendSized(node.description, names);
  AppendSized(node.mapped_name, names);
  if (!report) return;
  const auto [group, added] = groups.try_emplace(node.reported, groups.size());
  names += BytesOf(std::span(&group->second, 1));
  if (!added) return;
  AppendSized(report->name, names);
  names += static_cast<char>(report->ports.size());
  for (const HostReport::Port& port : report->ports) {
    names += BytesOf(std::span(&port.guid, 1));
    AppendSized(port.device, names);
  }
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

HostsSource::HostsSource(const Map& map, std::vector<std::uint8_t>& states) {
  const std::span<const EndPort> ends = map.fabric.end_ports();
  absl::flat_hash_map<Reported, std::uint32_t> groups;
  ports.reserve(ends.size());
  states.reserve(ends.size());
  std::uint32_t column = 0;
  for (const EndPort& end : ends) {
    const Node& node = *map.fabric.Find(end.id.node);
    AppendNames(node, end, groups, names);
    Port port{.guid = Raw(end.guid),
              .node = Raw(end.id.node),
              .row = end.row.value_or(kNone),
              .column = end.row ? column : kNone,
              .lmc = end.lmc,
              .number = Raw(end.id.port),
              .switch_port = Raw(end.switch_port)};
    if (end.row) column += 1 << end.lmc;
    PortState state = PortState::kActive;
    if (end.role != EndPort::Role::kSwitch) {
      const mapperd::Port& near = node.port(end.id.port);
      const mapperd::Port& far = *map.fabric.Find(*near.peer);
      state = near.state;
      port.megabits_per_second = Agreed(MegabitsPerSecond(near), MegabitsPerSecond(far));
      port.mtu = Agreed(near.mtu, far.mtu);
      if (!end.row) port.peer = Raw(far.guid);
    }
    states.push_back(Raw(end.present ? state : PortState::kDown) + 1);  // PortInfo counts from 1.
    ports.push_back(port);
  }
  by_lid = AssignLids(ends, ports);
}

bool operator==(const HostsSource& a, const HostsSource& b) {
  return BytesOf(a.ports) == BytesOf(b.ports) && a.by_lid == b.by_lid && a.names == b.names;
}

HostsImage MakeHostsImage(const Fabric& fabric, const HostsSource& source) {
  ImageBuilder builder;
  builder.AddText("");  // What a Text that is left at zero stands for.
  std::vector<Host> hosts;
  std::vector<Port> ports;
  std::vector<std::uint32_t> ends;
  std::vector<std::uint32_t> places(source.ports.size());  // The reverse of `ends`.
  const auto add_port = [&](const EndPort& end) -> Port& {
    ends.push_back(&end - fabric.end_ports().data());
    places[ends.back()] = ports.size();
    return ports.emplace_back(source.ports[ends.back()]);
  };
  std::vector<std::uint64_t> name_hashes;
  for (const mapperd::Host& host : HostsOf(fabric)) {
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

  std::vector<std::uint32_t> by_lid = source.by_lid;
  for (std::uint32_t& index : by_lid) index = index == kNone ? kNone : places[index];
  const std::vector<std::uint32_t> by_name = HashTable(name_hashes);
  const std::vector<std::uint32_t> by_guid = HashTable(guid_hashes);
  builder.Add(Kind::kHosts, hosts);
  builder.Add(Kind::kPorts, ports);
  builder.Add(Kind::kLeaves, leaves);
  builder.Add(Kind::kHostsByName, by_name);
  builder.Add(Kind::kPortsByGuid, by_guid);
  builder.Add(Kind::kPortsByLid, by_lid);
  return {std::move(builder).Finish(), std::move(ends)};
}

}  // namespace mapperd::layout
