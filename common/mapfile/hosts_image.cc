#include "common/mapfile/hosts_image.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/mapfile/image_builder.h"
#include "core/fabric/host_report.h"
#include "core/fabric/hosts.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/pkey_bits.h"
#include "core/routing/locality.h"

namespace mapperd::layout {
namespace {

using Hosts = std::span<const mapperd::Host>;

// The sections of the hosts file from which MPI and other runtimes choose devices and peers:
// places, rails, IP addresses, aliases and P_Keys.
struct HostDetails {
  // Adds the records' strings to `builder`.
  HostDetails(const Map& map, Hosts hosts, ImageBuilder& builder);

  Subnet subnet;
  std::vector<Place> places;
  std::vector<PortDetail> ports;
  std::vector<Address> addresses;
  std::vector<Alias> aliases;
  std::vector<std::uint64_t> alias_hashes;
  std::vector<KeyTable> key_tables;
  std::vector<Key> keys;
};

// Returns the first of the host's adapters that carries its agent's report, or null.
const Node* ReporterOf(const Fabric& fabric, const mapperd::Host& host) {
  for (const EndPort* end : host.ports) {
    if (const Node* node = fabric.Find(end->id.node); node->reported.host) return node;
  }
  return nullptr;
}

const HostReport::Port* ReportedPort(const Fabric& fabric, const EndPort& end) {
  const auto& report = fabric.Find(end.id.node)->reported.host;
  if (!report) return nullptr;
  const auto found = std::ranges::find(report->ports, end.guid, &HostReport::Port::guid);
  return found == report->ports.end() ? nullptr : &*found;
}

// Returns the subnet prefix that the SM reports, or else the prefix on which all agents agree.
// Returns 0 if neither is known.
std::uint64_t PrefixOf(const Map& map) {
  if (map.paths.rules) return map.paths.rules->subnet_prefix;
  std::uint64_t prefix = 0;
  for (const EndPort& end : map.fabric.end_ports()) {
    const HostReport::Port* port = ReportedPort(map.fabric, end);
    if (!port || port->subnet_prefix == 0) continue;
    if (prefix != 0 && prefix != port->subnet_prefix) return 0;
    prefix = port->subnet_prefix;
  }
  return prefix;
}

std::vector<Place> PlacesOf(const Fabric& fabric, Hosts hosts) {
  std::vector<Row> leaves;
  std::vector<std::uint32_t> index_of(fabric.switches().size(), kNone);
  for (const mapperd::Host& host : hosts) {
    const std::optional<Row> row = host.ports[0]->row;
    if (!row || index_of[*row] != kNone) continue;
    index_of[*row] = leaves.size();
    leaves.push_back(*row);
  }
  const std::vector<Locality> localities = LocalityOf(fabric, leaves);
  std::vector<Place> places(hosts.size());
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const std::optional<Row> row = hosts[i].ports[0]->row;
    if (!row) continue;
    const Locality& locality = localities[index_of[*row]];
    places[i] = {.leaf = locality.leaf, .pod = locality.pod.value_or(kNone)};
  }
  std::vector<std::uint32_t> order(hosts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t i) {
    return std::pair(places[i].leaf, hosts[i].ports[0]->switch_port);
  });
  for (std::uint32_t place = 0; place < order.size(); ++place) places[order[place]].order = place;
  return places;
}

// Returns the rail of each switch, by row, or kNone. Only hosts with several ports count. A leaf is
// on a rail if at least two such hosts are cabled to it, all through the same device name and port
// number.
std::vector<std::uint32_t> RailsOf(const Fabric& fabric, Hosts hosts) {
  std::map<std::pair<std::string, PortNum>, std::uint32_t> numbers;
  std::vector<std::uint32_t> rails(fabric.switches().size(), kNone);
  std::vector<int> hosts_seen(rails.size());
  for (const mapperd::Host& host : hosts) {
    for (std::size_t i = 0; host.ports.size() > 1 && i < host.ports.size(); ++i) {
      const std::optional<Row> row = host.ports[i]->row;
      if (!row || host.devices[i].empty()) continue;
      const std::uint32_t rail =
          numbers.try_emplace({host.devices[i], host.ports[i]->id.port}, numbers.size())
              .first->second;
      rails[*row] = hosts_seen[*row]++ == 0 || rails[*row] == rail ? rail : kNone;
    }
  }
  for (Row row = 0; row < rails.size(); ++row) {
    if (hosts_seen[row] < 2) rails[row] = kNone;
  }
  return rails;
}

// Gives each port the P_Key table that the SM reports for it, or else the table that its agent
// reports. Ports with equal tables share one record.
class KeyTables {
 public:
  KeyTables(const PathRules* rules, HostDetails& details) : details_(details) {
    if (!rules) return;
    for (const auto& [keys, ports] : rules->members) {
      const std::uint32_t table = Add(keys, rules->needs_sa_query ? nullptr : rules);
      for (const Guid port : ports) from_sm_[port] = table;
    }
  }

  std::uint32_t Of(Guid port, const HostReport::Port* reported) {
    if (const auto from_sm = from_sm_.find(port); from_sm != from_sm_.end()) return from_sm->second;
    if (!reported || reported->keys.empty()) return kNone;
    const auto [entry, is_new] = from_agents_.try_emplace(reported->keys);
    if (is_new) entry->second = Add(reported->keys, nullptr);
    return entry->second;
  }

 private:
  std::uint32_t Add(const std::vector<PKey>& keys, const PathRules* rules) {
    details_.key_tables.push_back({static_cast<std::uint32_t>(details_.keys.size()),
                                   static_cast<std::uint32_t>(keys.size())});
    for (const PKey key : keys) {
      Key& added = details_.keys.emplace_back(Key{Raw(key)});
      if (!rules) continue;
      // The SA gives SL 0 for a partition that the SM no longer has.
      const auto level = rules->service_levels.find(static_cast<PKey>(Raw(key) & kPartitionBits));
      added.service_level = level == rules->service_levels.end() ? 0 : level->second;
    }
    return details_.key_tables.size() - 1;
  }

  HostDetails& details_;
  absl::flat_hash_map<Guid, std::uint32_t> from_sm_;
  std::map<std::vector<PKey>, std::uint32_t> from_agents_;
};

void AddAddresses(const HostReport& report, const mapperd::Host& host, std::uint32_t index,
                  ImageBuilder& builder, std::vector<Address>& addresses) {
  for (const HostReport::Interface& interface : report.interfaces) {
    const auto under = std::ranges::find(host.ports, interface.port, &EndPort::guid);
    Address address{.interface = builder.AddText(interface.name), .host = index};
    if (under != host.ports.end()) address.port = under - host.ports.begin();
    address.network = address.port != kNone || interface.is_declared ? Address::kFabric
                      : interface.port != Guid{}                     ? Address::kOtherSubnet
                                                                     : Address::kOther;
    for (const std::string& text : interface.addresses) {
      const std::string bare = text.substr(0, text.find('/'));
      const std::optional<IpAddress> bytes = ParseIpAddress(bare.c_str());
      std::uint32_t length = 0;
      if (!bytes || bare == text || !absl::SimpleAtoi(text.substr(bare.size() + 1), &length)) {
        continue;
      }
      address.bytes = *bytes;
      address.text = builder.AddText(bare);
      address.prefix_length = length;
      addresses.push_back(address);
    }
  }
}

// Returns the hosts' aliases, in lower case: their names from sources of lower precedence, and
// every name without its domain. An alias that two hosts share is left out.
std::map<std::string, std::uint32_t> AliasesOf(const Fabric& fabric, Hosts hosts) {
  std::map<std::string, std::uint32_t> aliases;
  for (std::uint32_t index = 0; index < hosts.size(); ++index) {
    const auto add = [&](std::string_view name) {
      for (const std::string_view form : {name, ShortName(name)}) {
        if (form.empty() || SameName(form, hosts[index].name)) continue;
        std::uint32_t& owner =
            aliases.try_emplace(absl::AsciiStrToLower(std::string(form)), index).first->second;
        if (owner != index) owner = kNone;
      }
    };
    add(hosts[index].name);
    for (const EndPort* end : hosts[index].ports) {
      const Node& node = *fabric.Find(end->id.node);
      if (node.reported.host && NamesAHost(node.reported.host->name)) add(node.reported.host->name);
      if (hosts[index].source != NameSource::kDescription && NamesAHost(node.description)) {
        add(ClaimOf(Node{.description = node.description}).host);
      }
    }
  }
  for (std::size_t index = 0; !aliases.empty() && index < hosts.size(); ++index) {
    aliases.erase(absl::AsciiStrToLower(hosts[index].name));
  }
  std::erase_if(aliases, [](const auto& entry) { return entry.second == kNone; });
  return aliases;
}

HostDetails::HostDetails(const Map& map, Hosts hosts, ImageBuilder& builder)
    : subnet{.prefix = PrefixOf(map),
             .packet_life = map.paths.rules ? map.paths.rules->packet_life : 0U},
      places(PlacesOf(map.fabric, hosts)) {
  const Fabric& fabric = map.fabric;
  const std::vector<std::uint32_t> rails = RailsOf(fabric, hosts);
  KeyTables tables(map.paths.rules.get(), *this);
  for (std::uint32_t index = 0; index < hosts.size(); ++index) {
    for (const EndPort* end : hosts[index].ports) {
      const HostReport::Port* reported = ReportedPort(fabric, *end);
      PortDetail& port =
          ports.emplace_back(PortDetail{.key_table = tables.Of(end->guid, reported),
                                        .rail = end->row ? rails[*end->row] : kNone});
      if (!reported) continue;
      if (!reported->pci_address.empty()) port.pci_address = builder.AddText(reported->pci_address);
      if (reported->numa_node) port.numa_node = *reported->numa_node;
      port.has_verbs = !reported->device.empty();
    }
    Place& place = places[index];
    place.first_address = addresses.size();
    if (const Node* reporter = ReporterOf(fabric, hosts[index])) {
      place.has_agent = 1;
      AddAddresses(*reporter->reported.host, hosts[index], index, builder, addresses);
    }
    place.addresses = addresses.size() - place.first_address;
  }
  for (const auto& [name, host] : AliasesOf(fabric, hosts)) {
    aliases.push_back({builder.AddText(name), host});
    alias_hashes.push_back(HashName(name));
  }
}

// Returns the slots of a hash table that `count` indexes fill to at most half.
std::vector<std::uint32_t> EmptyHashTable(std::size_t count) {
  return std::vector(std::bit_ceil(2 * count), kNone);
}

void Insert(std::uint64_t hash, std::uint32_t index, std::vector<std::uint32_t>& slots) {
  const std::size_t mask = slots.size() - 1;
  while (slots[hash & mask] != kNone) ++hash;
  slots[hash & mask] = index;
}

// Returns a hash table of the indexes of the addresses that only one host has.
std::vector<std::uint32_t> AddressTable(const std::vector<Address>& addresses) {
  std::map<IpAddress, std::uint32_t> first;
  for (std::uint32_t i = 0; i < addresses.size(); ++i) {
    std::uint32_t& known = first.try_emplace(addresses[i].bytes, i).first->second;
    if (known != kNone && addresses[known].host != addresses[i].host) known = kNone;
  }
  std::erase_if(first, [](const auto& entry) { return entry.second == kNone; });
  std::vector<std::uint32_t> slots = EmptyHashTable(first.size());
  for (const auto& [bytes, index] : first) Insert(HashAddress(bytes), index, slots);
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

// The file's code for each NameSource: kNameMap, kAgent, kDescription and kGuid.
constexpr std::array<std::uint32_t, 4> kStoredSources = {2, 3, 1, 0};
static_assert(Raw(NameSource::kGuid) + 1U == kStoredSources.size());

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
  const std::vector<mapperd::Host> named = HostsOf(fabric, index.has_name_conflicts);
  for (const mapperd::Host& host : named) {
    const Node* reporter = ReporterOf(fabric, host);
    index.reporters.push_back(reporter ? reporter->guid : Guid{});
    hosts.push_back({.name = builder.AddText(host.name),
                     .first_port = static_cast<std::uint32_t>(ports.size()),
                     .ports = static_cast<std::uint32_t>(host.ports.size()),
                     .name_source = kStoredSources[Raw(host.source)]});
    for (std::size_t i = 0; i < host.ports.size(); ++i) {
      Port& port = add_port(*host.ports[i]);
      port.host = hosts.size() - 1;
      port.device = builder.AddText(host.devices[i]);
    }
  }
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost) add_port(end);
  }
  std::vector<Leaf> leaves;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    leaves.push_back({Raw(node.guid), builder.AddText(DisplayName(node))});
  }
  const HostDetails details(map, named, builder);
  const std::vector<std::uint32_t> by_address = AddressTable(details.addresses);
  const std::vector<std::uint32_t> by_lid = AssignLids(index, ports);
  std::vector<std::uint32_t> by_name = EmptyHashTable(named.size() + details.aliases.size());
  std::uint32_t next_name = 0;
  for (const mapperd::Host& host : named) Insert(HashName(host.name), next_name++, by_name);
  for (const std::uint64_t hash : details.alias_hashes) Insert(hash, next_name++, by_name);
  std::vector<std::uint32_t> by_guid = EmptyHashTable(ports.size());
  for (std::uint32_t i = 0; i < ports.size(); ++i) Insert(HashGuid(ports[i].guid), i, by_guid);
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
  for (const Guid node : AdaptiveSwitches(fabric)) adaptive.push_back(*fabric.RowOf(node));
  ImageBuilder builder;
  builder.Add(Kind::kPortStates, states);
  builder.Add(Kind::kIncarnations, incarnations);
  builder.Add(Kind::kDrainedPorts, drained);
  builder.Add(Kind::kAdaptiveRows, adaptive);
  return std::move(builder).Finish();
}

}  // namespace mapperd::layout
