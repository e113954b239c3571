#include "mapperd/host/map_image.h"

#include <algorithm>
#include <cstring>

#include "mapperd/fabric/hosts.h"

namespace mapperd::layout {
namespace {

constexpr std::size_t kAlignment = 8;

std::size_t Aligned(std::size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

template <typename Record>
std::string_view BytesOf(std::span<const Record> records) {
  return {reinterpret_cast<const char*>(records.data()), records.size_bytes()};
}

template <typename Record>
void Append(const Record& record, std::string& bytes) {
  bytes += BytesOf<Record>({&record, 1});
}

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

// Ends may disagree on a cable's rate and MTU, and the lesser holds. 0 is unknown.
template <typename Number>
Number Agreed(Number a, Number b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

Port PortOf(const Map& map, const EndPort& end) {
  const auto column = map.routing.routes.IndexOf({end.guid, 0});
  Port port{.guid = Raw(end.guid),
            .node = Raw(end.id.node),
            .row = end.row.value_or(kNone),
            .column = static_cast<std::uint32_t>(column.value_or(kNone)),
            .lmc = end.lmc,
            .number = Raw(end.id.port),
            .switch_port = Raw(end.switch_port)};
  PortState state = PortState::kActive;
  if (end.role != EndPort::Role::kSwitch) {
    const mapperd::Port& near = *map.fabric.Find(end.id);
    const mapperd::Port& far = *map.fabric.Find(*near.peer);
    state = near.state;
    port.megabits_per_second = Agreed(MegabitsPerSecond(near), MegabitsPerSecond(far));
    port.mtu = Agreed(near.mtu, far.mtu);
    if (!end.row) port.peer = Raw(far.guid);
  }
  port.state = Raw(end.present ? state : PortState::kDown) + 1;  // PortInfo counts from 1.
  return port;
}

// Gives each port its LID. As in LidsOf(), a remembered port loses its LID to a present one.
std::vector<std::uint32_t> AssignLids(std::span<const EndPort* const> ends, std::span<Port> ports) {
  std::vector<std::uint32_t> by_lid;
  for (const bool present : {true, false}) {
    for (std::uint32_t index = 0; index < ends.size(); ++index) {
      const EndPort& end = *ends[index];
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

std::uint16_t StoredSource(NameSource source) {
  switch (source) {
    case NameSource::kNameMap:
      return 2;
    case NameSource::kAgent:
      return 3;
    case NameSource::kDescription:
      return 1;
    case NameSource::kGuid:
      break;
  }
  return 0;
}

}  // namespace

void ImageBuilder::Add(Section section, std::vector<std::string_view> pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  section.count = size / section.stride;
  sections_.push_back(section);
  pieces_.push_back(std::move(pieces));
}

Text ImageBuilder::AddText(std::string_view text) {
  const std::uint32_t offset = text_.size();
  text_ += Printable(text);
  const std::uint32_t size = text_.size() - offset;
  text_ += '\0';
  return {offset, size};
}

Image ImageBuilder::Finish() && {
  if (!text_.empty()) Add({.kind = Kind::kText, .stride = 1}, {text_});
  std::size_t data_bytes = sizeof(Header) + sections_.size() * sizeof(Section);
  for (Section& section : sections_) {
    section.offset = data_bytes;
    data_bytes += Aligned(section.count * section.stride);
  }
  std::string bytes;
  bytes.reserve(data_bytes + (data_bytes / kBlockBytes + 1) * sizeof(std::uint64_t) +
                sizeof(Trailer));
  Append(Header{.sections = static_cast<std::uint32_t>(sections_.size())}, bytes);
  bytes += BytesOf<Section>(sections_);
  for (const std::vector<std::string_view>& pieces : pieces_) {
    for (const std::string_view piece : pieces) bytes += piece;
    bytes.resize(Aligned(bytes.size()));
  }
  std::string checksums;
  for (std::size_t at = 0; at < data_bytes; at += kBlockBytes) {
    Append(Checksum(std::string_view(bytes).substr(at, kBlockBytes)), checksums);
  }
  const Trailer trailer{.data_bytes = data_bytes, .digest = Checksum(checksums)};
  bytes += checksums;
  Append(trailer, bytes);
  return {std::move(bytes), trailer.digest};
}

Tables::Tables(const Map& map) : columns(map.routing.routes.columns) {
  const Fabric& fabric = map.fabric;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    switches.push_back(
        {.guid = Raw(node.guid),
         .first_cable = static_cast<std::uint32_t>(cables.size()),
         .cables = static_cast<std::uint16_t>(node.ports.size()),
         .unread = std::ranges::binary_search(map.routing.routes.unread, node.guid)});
    for (const mapperd::Port& near : node.ports) {
      Cable& cable = cables.emplace_back();
      const auto peer_row = near.LinkIsUp() ? fabric.RowOf(near.peer->node) : std::nullopt;
      if (!peer_row) continue;
      const mapperd::Port& far = fabric.SwitchAt(*peer_row).port(near.peer->port);
      cable = {.peer_row = *peer_row,
               .megabits_per_second = Agreed(MegabitsPerSecond(near), MegabitsPerSecond(far)),
               .mtu = Agreed(near.mtu, far.mtu),
               .peer_port = Raw(near.peer->port)};
    }
  }
}

bool operator==(const Tables& a, const Tables& b) {
  return BytesOf<Switch>(a.switches) == BytesOf<Switch>(b.switches) &&
         BytesOf<Cable>(a.cables) == BytesOf<Cable>(b.cables) &&
         std::ranges::equal(a.columns, b.columns, SameColumn);
}

Image RootImage(Root root, std::string_view cluster) {
  ImageBuilder builder;
  root.cluster = builder.AddText(cluster);
  const std::vector<Root> records = {root};
  builder.Add(Kind::kRoot, records);
  return std::move(builder).Finish();
}

Image HostsImage(const Map& map) {
  ImageBuilder builder;
  builder.AddText("");  // What a Text that is left at zero stands for.
  std::vector<Host> hosts;
  std::vector<Port> ports;
  std::vector<const EndPort*> ends;  // Of each of the ports.
  std::vector<std::uint64_t> name_hashes;
  for (const mapperd::Host& host : HostsOf(map.fabric)) {
    const Text name = builder.AddText(host.name);
    for (std::size_t i = 0; i < host.ports.size(); ++i) {
      Port& port = ports.emplace_back(PortOf(map, *host.ports[i]));
      port.host = hosts.size();
      port.device = builder.AddText(host.devices[i]);
    }
    hosts.push_back({.name = name,
                     .first_port = static_cast<std::uint32_t>(ends.size()),
                     .ports = static_cast<std::uint32_t>(host.ports.size()),
                     .name_source = StoredSource(host.source),
                     .present = std::ranges::any_of(host.ports, &EndPort::present)});
    ends.insert(ends.end(), host.ports.begin(), host.ports.end());
    name_hashes.push_back(HashName(host.name));
  }
  for (const EndPort& end : map.fabric.end_ports()) {
    if (end.role == EndPort::Role::kHost) continue;
    ports.push_back(PortOf(map, end));
    ends.push_back(&end);
  }
  std::vector<Leaf> leaves;
  for (Row row = 0; row < map.fabric.switches().size(); ++row) {
    const Node& node = map.fabric.SwitchAt(row);
    leaves.push_back({Raw(node.guid), builder.AddText(DisplayName(node))});
  }
  std::vector<std::uint64_t> guid_hashes(ports.size());
  std::ranges::transform(ports, guid_hashes.begin(), HashGuid, &Port::guid);

  const std::vector<std::uint32_t> by_lid = AssignLids(ends, ports);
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

Image TablesImage(const Tables& tables) {
  ImageBuilder builder;
  builder.Add(Kind::kSwitches, tables.switches);
  builder.Add(Kind::kCables, tables.cables);
  std::vector<std::string_view> entries;
  entries.reserve(tables.columns.size());
  for (const Column& column : tables.columns) entries.push_back(BytesOf<PortNum>(*column));
  builder.Add({.kind = Kind::kEntries, .stride = 1}, std::move(entries));
  return std::move(builder).Finish();
}

}  // namespace mapperd::layout
