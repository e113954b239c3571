#include "common/mapfile/host_details.h"

#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/mapfile/reader/ip_address.h"
#include "core/fabric/host_report.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/pkey_bits.h"
#include "core/routing/locality.h"

namespace mapperd::layout {
namespace {

using Hosts = std::span<const mapperd::Host>;

const HostReport::Port* ReportedPort(const Fabric& fabric, const EndPort& end) {
  const auto& report = fabric.Find(end.id.node)->reported.host;
  if (!report) return nullptr;
  const auto found = std::ranges::find(report->ports, end.guid, &HostReport::Port::guid);
  return found == report->ports.end() ? nullptr : &*found;
}

// Returns the subnet prefix that the SM reports, or else the prefix on which all agents agree, or
// 0.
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
      const std::uint32_t table = Add(keys, rules->is_tailored ? nullptr : rules);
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

std::vector<std::uint32_t> UniqueAddresses(const std::vector<Address>& addresses) {
  std::map<IpAddress, std::uint32_t> first;
  for (std::uint32_t i = 0; i < addresses.size(); ++i) {
    std::uint32_t& known = first.try_emplace(addresses[i].bytes, i).first->second;
    if (known != kNone && addresses[known].host != addresses[i].host) known = kNone;
  }
  std::vector<std::uint32_t> sole;
  for (const auto& [bytes, index] : first) {
    if (index != kNone) sole.push_back(index);
  }
  return sole;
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

}  // namespace

const Node* ReporterOf(const Fabric& fabric, const mapperd::Host& host) {
  for (const EndPort* end : host.ports) {
    if (const Node* node = fabric.Find(end->id.node); node->reported.host) return node;
  }
  return nullptr;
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
  unique_addresses = UniqueAddresses(addresses);
  for (const auto& [name, host] : AliasesOf(fabric, hosts)) {
    aliases.push_back({builder.AddText(name), host});
    alias_hashes.push_back(HashName(name));
  }
}

}  // namespace mapperd::layout
