// In a page, each host, port and address is a text of its own, so that each can gain fields.
#include "common/requests/host_table.h"

#include <limits>

#include "common/mapfile/reader/find_host.h"
#include "common/requests/message.h"

namespace mapperd::requests {
namespace {

constexpr std::uint32_t kMaxHosts = 1 << 17;  // Absent hosts may outnumber a subnet's LIDs.
constexpr std::size_t kMaxPerHost = 256;      // Of ports, and of addresses. The rest are left out.
constexpr std::size_t kMaxTextBytes = 1024;

// Returns nothing if the file is damaged.
std::optional<HostTable::Host> ReadHost(const layout::MappedMap& map, std::uint32_t index) {
  const layout::MappedFile& file = map.hosts;
  const auto stored = file.Read<layout::Host>(layout::Kind::kHosts, index);
  const auto place = layout::ReadIfAny<layout::Place>(file, layout::Kind::kPlaces, index);
  const auto name = stored ? file.Read(stored->name) : std::nullopt;
  const auto state = stored ? HostStateOf(map, *stored) : std::nullopt;
  if (!place || !name || !state) return std::nullopt;
  HostTable::Host host{std::string(*name), *state, place->has_agent != 0};
  for (std::uint32_t i = 0; i < stored->ports && i < kMaxPerHost; ++i) {
    const std::uint32_t at = stored->first_port + i;
    const auto port = file.Read<layout::Port>(layout::Kind::kPorts, at);
    const auto device = port ? file.Read(port->device) : std::nullopt;
    const auto port_state = StateOf(map, at);
    const auto detail = DetailOf(map, at);
    const auto is_drained = IsDrained(map, at);
    if (!device || !port_state || !detail || !is_drained) return std::nullopt;
    host.ports.push_back({port->guid, port->lid, *port_state, port->number, detail->has_verbs != 0,
                          *is_drained, std::string(*device)});
  }
  for (std::uint32_t i = 0; i < place->addresses && i < kMaxPerHost; ++i) {
    const auto address =
        file.Read<layout::Address>(layout::Kind::kAddresses, place->first_address + i);
    const auto interface = address ? file.Read(address->interface) : std::nullopt;
    const auto text = address ? file.Read(address->text) : std::nullopt;
    if (!interface || !text) return std::nullopt;
    host.addresses.push_back({std::string(*interface), std::string(*text), address->prefix_length,
                              address->network,
                              address->port < host.ports.size() ? address->port : layout::kNone});
  }
  return host;
}

// The fields of a port and of an address, in their order on the wire.
auto PortFields(auto& port) {
  return std::tie(port.guid, port.lid, port.state, port.number, port.has_verbs, port.drained,
                  port.device);
}
auto AddressFields(auto& address) {
  return std::tie(address.interface, address.text, address.prefix_length, address.network,
                  address.port);
}

void PackField(Packer& to, std::uint64_t number) { to.Number(number); }
void PackField(Packer& to, std::string_view text) { to.Text(text.substr(0, kMaxTextBytes)); }

std::string PackFields(const auto& fields) {
  Packer to;
  std::apply([&](const auto&... field) { (PackField(to, field), ...); }, fields);
  return to.Take();
}

std::string PackHost(const HostTable::Host& host) {
  Packer to;
  PackField(to, host.name);
  to.Number(host.state).Number(host.has_agent).Number(host.ports.size());
  for (const auto& port : host.ports) to.Text(PackFields(PortFields(port)));
  to.Number(host.addresses.size());
  for (const auto& address : host.addresses) to.Text(PackFields(AddressFields(address)));
  return to.Take();
}

template <typename Number>
void UnpackField(Unpacker& from, Number& number) {
  number = from.Number(std::numeric_limits<Number>::max());
}

void UnpackField(Unpacker& from, std::string& text) {
  constexpr char kDigits[] = "0123456789abcdef";
  for (const unsigned char byte : from.Text(kMaxTextBytes)) {
    if (byte >= ' ' && byte <= '~') {
      text += static_cast<char>(byte);
    } else {
      text += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
}

// Returns what is left of `from` after the fields.
Unpacker UnpackFields(Unpacker from, const auto& fields) {
  std::apply([&](auto&... field) { (UnpackField(from, field), ...); }, fields);
  return from;
}

bool UnpackHost(std::string_view bytes, HostTable::Host& host) {
  Unpacker from = UnpackFields(Unpacker(bytes), std::tie(host.name, host.state, host.has_agent));
  host.ports.resize(from.Number(kMaxPerHost));
  for (auto& port : host.ports) {
    if (!UnpackFields(Unpacker(from.Text()), PortFields(port)).ok()) return false;
  }
  host.addresses.resize(from.Number(kMaxPerHost));
  for (auto& address : host.addresses) {
    const bool is_valid = UnpackFields(Unpacker(from.Text()), AddressFields(address)).ok() &&
                          layout::ParseIpAddress(address.text.c_str()) &&
                          address.prefix_length <= (address.is_ipv6() ? 128U : 32U) &&
                          (address.port == layout::kNone || address.port < host.ports.size());
    if (!is_valid) return false;
  }
  return from.ok() && !host.name.empty();
}

// Searches a table for layout::FindHost. As in the map file, a short name is an alias of the only
// host that has it.
struct TableIndex {
  const std::vector<HostTable::Host>& hosts;

  layout::Found FindOnly(const auto& matches, std::uint32_t& index) const {
    if (std::ranges::count_if(hosts, matches) != 1) return layout::Found::kNo;
    index = std::ranges::find_if(hosts, matches) - hosts.begin();
    return layout::Found::kYes;
  }
  layout::Found ByName(std::string_view name, std::uint32_t& index) const {
    const auto is_named = [&](const auto& host) { return layout::SameName(host.name, name); };
    const auto has_alias = [&](const auto& host) {
      return layout::SameName(layout::ShortName(host.name), name);
    };
    const layout::Found found = FindOnly(is_named, index);
    return found == layout::Found::kYes ? found : FindOnly(has_alias, index);
  }
  layout::Found ByAddress(const layout::IpAddress& bytes, std::uint32_t& index) const {
    const auto has_address = [&](const auto& host) {
      return std::ranges::count(host.addresses, bytes, &HostTable::Address::bytes) > 0;
    };
    return FindOnly(has_address, index);
  }
  std::optional<std::string_view> NameOf(std::uint32_t index) const { return hosts[index].name; }
};

}  // namespace

std::optional<HostTable> ReadHostTable(const layout::MappedMap& map) {
  HostTable table{std::string(map.cluster), map.root.epoch};
  for (std::uint32_t i = 0; i < map.hosts.Count(layout::Kind::kHosts); ++i) {
    std::optional<HostTable::Host> host = ReadHost(map, i);
    if (!host) return std::nullopt;
    table.hosts.push_back(*std::move(host));
  }
  return table;
}

std::optional<std::uint32_t> FindHost(const HostTable& table, const std::string& name) {
  std::uint32_t index = 0;
  const auto found = layout::FindHost(TableIndex{table.hosts}, table.cluster, name.c_str(), index);
  return found == layout::Found::kYes ? std::optional(index) : std::nullopt;
}

std::optional<std::string> WritePage(const layout::MappedMap& map, std::uint32_t first,
                                     std::size_t target_bytes) {
  const std::uint64_t total = map.hosts.Count(layout::Kind::kHosts);
  std::string page = Packer().Number(map.root.epoch).Number(total).Take();
  for (std::uint32_t i = first; i < total; ++i) {
    const std::optional<HostTable::Host> host = ReadHost(map, i);
    if (!host) return std::nullopt;
    page += Packer().Text(PackHost(*host)).Take();
    if (page.size() >= target_bytes) break;
  }
  return page;
}

std::optional<HostPage> ReadPage(std::string_view bytes) {
  Unpacker from(bytes);
  HostPage page{from.Number(), static_cast<std::uint32_t>(from.Number(kMaxHosts))};
  while (from.has_more()) {
    if (page.hosts.size() == page.total || !UnpackHost(from.Text(), page.hosts.emplace_back())) {
      return std::nullopt;
    }
  }
  if (!from.ok()) return std::nullopt;
  return page;
}

}  // namespace mapperd::requests
