// Implements the mapc_snapshot_find functions and mapc_snapshot_self.
#include "common/mapfile/reader/find_host.h"
#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

// Every port also has a GID with this prefix, whatever the prefix of its subnet.
constexpr std::uint64_t kLinkLocalPrefix = 0xfe80'0000'0000'0000;

// The hash tables of the hosts file, as layout::FindHost needs them.
struct HostIndex {
  const layout::MappedFile& file;

  Found ByName(std::string_view name, std::uint32_t& found) const {
    const std::uint64_t hosts = file.Count(Kind::kHosts);
    return Probe(file, Kind::kHostsByName, layout::HashName(name), [&](std::uint32_t index) {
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
    });
  }

  Found ByAddress(const layout::IpAddress& bytes, std::uint32_t& host,
                  std::uint32_t* port = nullptr) const {
    if (file.Count(Kind::kAddressesByBytes) == 0) return Found::kNo;
    const auto match = [&](std::uint32_t index) {
      const auto stored = file.Read<layout::Address>(Kind::kAddresses, index);
      if (!stored) return Found::kDamaged;
      if (stored->bytes != bytes) return Found::kNo;
      const auto owner = file.Read<layout::Host>(Kind::kHosts, stored->host);
      if (!owner || (stored->port != kNone && stored->port >= owner->ports)) return Found::kDamaged;
      host = stored->host;
      if (port) *port = stored->port;
      return Found::kYes;
    };
    return Probe(file, Kind::kAddressesByBytes, layout::HashAddress(bytes), match);
  }

  std::optional<std::string_view> NameOf(std::uint32_t index) const {
    const auto host = file.Read<layout::Host>(Kind::kHosts, index);
    return host ? file.Read(host->name) : std::nullopt;
  }
};

// Stores the index of a port's host, and the port's index within that host.
mapc_status StoreIndexes(const layout::MappedFile& file, const FoundPort& found,
                         std::uint32_t* host, std::uint32_t* port) {
  if (found.host == kNone) return MAPC_ERR_UNKNOWN_HOST;
  MAPC_READ(owner, file.Read<layout::Host>(Kind::kHosts, found.host));
  if (found.index - owner.first_port >= owner.ports) return MAPC_ERR_DAMAGED;
  *host = found.host;
  if (port) *port = found.index - owner.first_port;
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
    MAPC_READ(guid, snapshot->root_file.Read<std::uint64_t>(Kind::kOwnPorts, i));
    const mapc_status status = mapc_snapshot_find_guid(snapshot, guid, host, nullptr);
    if (status == MAPC_OK || status == MAPC_ERR_DAMAGED) return status;
  }
  return MAPC_ERR_UNKNOWN_HOST;
}

mapc_status mapc_snapshot_find_name(const mapc_snapshot* snapshot, const char* name,
                                    uint32_t* host) {
  if (!snapshot || !name || !host) return MAPC_ERR_INVALID;
  return StatusOf(layout::FindHost(HostIndex{snapshot->hosts}, snapshot->cluster, name, *host),
                  MAPC_ERR_UNKNOWN_HOST);
}

mapc_status mapc_snapshot_find_guid(const mapc_snapshot* snapshot, uint64_t port_guid,
                                    uint32_t* host, uint32_t* port) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  FoundPort found;
  const mapc_status status = FindGuid(*snapshot, port_guid, found);
  return status == MAPC_OK ? StoreIndexes(snapshot->hosts, found, host, port) : status;
}

mapc_status mapc_snapshot_find_lid(const mapc_snapshot* snapshot, uint16_t lid, uint32_t* host,
                                   uint32_t* port) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  const layout::MappedFile& file = snapshot->hosts;
  if (lid >= file.Count(Kind::kPortsByLid)) return MAPC_ERR_UNKNOWN_PORT;
  MAPC_READ(index, file.Read<std::uint32_t>(Kind::kPortsByLid, lid));
  if (index == kNone) return MAPC_ERR_UNKNOWN_PORT;
  MAPC_READ(stored, file.Read<layout::Port>(Kind::kPorts, index));
  return StoreIndexes(file, {stored, index}, host, port);
}

mapc_status mapc_snapshot_find_gid(const mapc_snapshot* snapshot, const uint8_t gid[16],
                                   uint32_t* host, uint32_t* port) {
  if (!snapshot || !gid || !host) return MAPC_ERR_INVALID;
  MAPC_READ(subnet, ReadIfAny<layout::Subnet>(snapshot->hosts, Kind::kSubnet, 0));
  const std::uint64_t prefix = BigEndianAt(gid);
  if (prefix != kLinkLocalPrefix && subnet.prefix != 0 && prefix != subnet.prefix) {
    return MAPC_ERR_UNKNOWN_PORT;
  }
  return mapc_snapshot_find_guid(snapshot, BigEndianAt(gid + sizeof(prefix)), host, port);
}

mapc_status mapc_snapshot_find_address(const mapc_snapshot* snapshot, const char* address,
                                       uint32_t* host, uint32_t* port) {
  const auto bytes = address ? layout::ParseIpAddress(address) : std::nullopt;
  if (!snapshot || !host || !bytes) return MAPC_ERR_INVALID;
  return StatusOf(HostIndex{snapshot->hosts}.ByAddress(*bytes, *host, port), MAPC_ERR_UNKNOWN_HOST);
}
