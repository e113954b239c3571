// Finds a host by anything that names it.
#include "common/mapfile/reader/ip_address.h"
#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

// Every port answers to this prefix too, whatever its subnet's.
constexpr std::uint64_t kLinkLocalPrefix = 0xfe80'0000'0000'0000;

mapc_status FindExactly(const layout::MappedFile& file, std::string_view name,
                        std::uint32_t& found) {
  const std::uint64_t hosts = file.Count(Kind::kHosts);
  const auto judge = [&](std::uint32_t index) {
    std::optional<layout::Alias> entry;
    if (index >= hosts) {
      entry = file.Read<layout::Alias>(Kind::kAliases, index - hosts);
    } else if (const auto host = file.Read<layout::Host>(Kind::kHosts, index)) {
      entry = {host->name, index};
    }
    const auto text = entry ? file.Read(entry->name) : std::nullopt;
    if (!text || entry->host >= hosts) return Found::kDamaged;
    if (!layout::SameName(*text, name)) return Found::kNo;
    found = entry->host;
    return Found::kYes;
  };
  return StatusOf(Probe(file, Kind::kHostsByName, layout::HashName(name), judge),
                  MAPC_ERR_UNKNOWN_HOST);
}

// A full name finds a host that has only the short one, but not one in another domain.
mapc_status FindShortened(const layout::MappedFile& file, std::string_view name,
                          std::uint32_t& found) {
  const std::string_view shortened = layout::ShortName(name);
  if (shortened == name) return MAPC_ERR_UNKNOWN_HOST;
  std::uint32_t index = 0;
  if (const mapc_status status = FindExactly(file, shortened, index); status != MAPC_OK) {
    return status;
  }
  const auto host = file.Read<layout::Host>(Kind::kHosts, index);
  const auto own = host ? file.Read(host->name) : std::nullopt;
  if (!own) return MAPC_ERR_DAMAGED;
  if (own->size() > shortened.size() && layout::SameName(layout::ShortName(*own), shortened)) {
    return MAPC_ERR_UNKNOWN_HOST;
  }
  found = index;
  return MAPC_OK;
}

mapc_status FindBare(const mapc_snapshot& snapshot, const char* text, std::uint32_t& found) {
  std::string_view name = text;
  mapc_status status = FindExactly(snapshot.hosts, name, found);
  if (status != MAPC_ERR_UNKNOWN_HOST) return status;
  status = mapc_snapshot_find_address(&snapshot, text, &found, nullptr);
  if (status != MAPC_ERR_INVALID) return status;
  if (name.ends_with('.')) {  // The root of the DNS.
    name.remove_suffix(1);
    status = FindExactly(snapshot.hosts, name, found);
    if (status != MAPC_ERR_UNKNOWN_HOST) return status;
  }
  return FindShortened(snapshot.hosts, name, found);
}

mapc_status Locate(const layout::MappedFile& file, const FoundPort& found, std::uint32_t* host,
                   std::uint32_t* port) {
  if (found.host == kNone) return MAPC_ERR_UNKNOWN_HOST;
  const auto owner = file.Read<layout::Host>(Kind::kHosts, found.host);
  if (!owner || found.index - owner->first_port >= owner->ports) return MAPC_ERR_DAMAGED;
  *host = found.host;
  if (port) *port = found.index - owner->first_port;
  return MAPC_OK;
}

std::uint64_t BigEndianAt(const std::uint8_t* bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes, sizeof(number));
  return be64toh(number);
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_snapshot_self(const mapc_snapshot* snapshot, uint32_t* host) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  for (std::uint64_t i = 0; i < snapshot->root_file.Count(Kind::kOwnPorts); ++i) {
    const auto guid = snapshot->root_file.Read<std::uint64_t>(Kind::kOwnPorts, i);
    if (!guid) return MAPC_ERR_DAMAGED;
    const mapc_status status = mapc_snapshot_find_guid(snapshot, *guid, host, nullptr);
    if (status == MAPC_OK || status == MAPC_ERR_DAMAGED) return status;
  }
  return MAPC_ERR_UNKNOWN_HOST;
}

mapc_status mapc_snapshot_find_name(const mapc_snapshot* snapshot, const char* name,
                                    uint32_t* host) {
  if (!snapshot || !name || !host) return MAPC_ERR_INVALID;
  const std::string_view text = name;
  const std::size_t slash = snapshot->cluster.size();
  if (text.size() > slash && text[slash] == '/' &&
      layout::SameName(text.substr(0, slash), snapshot->cluster)) {
    const mapc_status status = FindBare(*snapshot, name + slash + 1, *host);
    if (status != MAPC_ERR_UNKNOWN_HOST) return status;
  }
  return FindBare(*snapshot, name, *host);
}

mapc_status mapc_snapshot_find_guid(const mapc_snapshot* snapshot, uint64_t port_guid,
                                    uint32_t* host, uint32_t* port) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  FoundPort found;
  const mapc_status status = FindGuid(*snapshot, port_guid, found);
  return status == MAPC_OK ? Locate(snapshot->hosts, found, host, port) : status;
}

mapc_status mapc_snapshot_find_lid(const mapc_snapshot* snapshot, uint16_t lid, uint32_t* host,
                                   uint32_t* port) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  const layout::MappedFile& file = snapshot->hosts;
  if (lid >= file.Count(Kind::kPortsByLid)) return MAPC_ERR_UNKNOWN_PORT;
  const auto index = file.Read<std::uint32_t>(Kind::kPortsByLid, lid);
  if (index == kNone) return MAPC_ERR_UNKNOWN_PORT;
  const auto stored = index ? file.Read<layout::Port>(Kind::kPorts, *index) : std::nullopt;
  return stored ? Locate(file, {*stored, *index}, host, port) : MAPC_ERR_DAMAGED;
}

mapc_status mapc_snapshot_find_gid(const mapc_snapshot* snapshot, const uint8_t gid[16],
                                   uint32_t* host, uint32_t* port) {
  if (!snapshot || !gid || !host) return MAPC_ERR_INVALID;
  const auto subnet = ReadIfAny<layout::Subnet>(snapshot->hosts, Kind::kSubnet, 0);
  if (!subnet) return MAPC_ERR_DAMAGED;
  const std::uint64_t prefix = BigEndianAt(gid);
  if (prefix != kLinkLocalPrefix && subnet->prefix != 0 && prefix != subnet->prefix) {
    return MAPC_ERR_UNKNOWN_PORT;
  }
  return mapc_snapshot_find_guid(snapshot, BigEndianAt(gid + sizeof(prefix)), host, port);
}

mapc_status mapc_snapshot_find_address(const mapc_snapshot* snapshot, const char* address,
                                       uint32_t* host, uint32_t* port) {
  const auto bytes = address ? layout::ParseIpAddress(address) : std::nullopt;
  if (!snapshot || !host || !bytes) return MAPC_ERR_INVALID;
  const layout::MappedFile& file = snapshot->hosts;
  if (file.Count(Kind::kAddressesByBytes) == 0) return MAPC_ERR_UNKNOWN_HOST;
  const auto judge = [&](std::uint32_t index) {
    const auto stored = file.Read<layout::Address>(Kind::kAddresses, index);
    if (!stored) return Found::kDamaged;
    if (stored->bytes != *bytes) return Found::kNo;
    const auto owner = file.Read<layout::Host>(Kind::kHosts, stored->host);
    if (!owner || (stored->port != kNone && stored->port >= owner->ports)) return Found::kDamaged;
    *host = stored->host;
    if (port) *port = stored->port;
    return Found::kYes;
  };
  return StatusOf(Probe(file, Kind::kAddressesByBytes, layout::HashAddress(*bytes), judge),
                  MAPC_ERR_UNKNOWN_HOST);
}
