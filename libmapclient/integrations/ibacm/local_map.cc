#include "libmapclient/integrations/ibacm/local_map.h"

#include <arpa/inet.h>
#include <endian.h>

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

namespace mapclient::acm {
namespace {

// Updates `best` with the map in one run folder, if that map has the port.
void ConsiderMap(const char* run_dir, const OwnPort& own, WallTime now, LocalMap& best) {
  const Result<Snapshot> map = Snapshot::Open(run_dir);
  mapc_status status = map.status();
  const mapc_snapshot* opened = map ? map->get() : nullptr;
  mapc_info info{};
  mapc_port port{};
  std::uint32_t host = 0, index = 0;
  if (status == MAPC_OK) status = mapc_snapshot_info(opened, &info, sizeof info);
  if (status == MAPC_OK) status = mapc_snapshot_find_gid(opened, own.gid.raw, &host, &index);
  if (status == MAPC_OK) status = mapc_snapshot_port(opened, host, index, &port, sizeof port);
  // A port that was moved to another subnet is still in the old subnet's map, as down.
  if (status == MAPC_ERR_UNKNOWN_PORT || (status == MAPC_OK && port.state == MAPC_PORT_DOWN))
    return;

  using std::chrono::milliseconds;
  const auto in_ms = [](WallTime time) {
    return std::chrono::floor<milliseconds>(time.time_since_epoch()).count();
  };
  // A time far in the future means that a clock is wrong, so the map's age is unknown.
  const bool is_recent =
      info.confirmed_at_ms >= in_ms(now - kMaxAge) && info.confirmed_at_ms <= in_ms(now + kMaxAge);
  if (status != MAPC_OK || !is_recent) {
    if (best.snapshot) return;
    best.why_no_paths =
        status != MAPC_OK
            ? mapc_status_text(status)
            : "the map was not confirmed lately: mapperd is down, or a clock is wrong";
    return;
  }

  best.snapshot = *map;
  const Result<mapc_path> loopback = map->Path(port.guid, port.guid);
  if (info.installed == 0) {
    best.why_no_paths = "the switches do not hold the map's routes yet";
  } else if (loopback && loopback->exact == 0) {
    best.why_no_paths = "the map's paths are not exact, as in observe mode or with QoS";
  } else if (port.lid != own.lid || port.lmc != own.lmc) {
    best.why_no_paths = "the map has another LID for this port";
  } else if (info.subnet_prefix != be64toh(own.gid.global.subnet_prefix)) {
    best.why_no_paths = "the map does not have this port's subnet prefix";
  } else if (info.confirmed_at_ms <= in_ms(own.changed_at)) {
    best.why_no_paths = "the map was not confirmed since this port or its subnet manager changed";
  } else {
    best.why_no_paths = nullptr;
  }
}

constexpr std::uint8_t kExactly = 0x80;  // The selector of an MTU, a rate or a packet lifetime.

std::uint64_t GuidOf(const ibv_gid& gid) { return be64toh(gid.global.interface_id); }

ibv_gid GidInOwnSubnet(const OwnPort& own, std::uint64_t guid) {
  return {.global = {own.gid.global.subnet_prefix, htobe64(guid)}};
}

// 1 for 256 bytes, up to 5 for 4096.
std::uint8_t MtuCode(std::uint32_t bytes) { return std::bit_width(bytes / 256); }

// Whether the query specifies more than its two ends, a partition and reversibility. A service ID
// does not count: it matters only with QoS, and with QoS no path in the map is exact.
bool HasConstraints(const ibv_path_record& wanted) {
  return wanted.flowlabel_hoplimit != 0 || wanted.tclass != 0 || wanted.qosclass_sl != 0 ||
         wanted.mtu != 0 || wanted.rate != 0 || wanted.packetlifetime != 0;
}

// Finds the destination by its GID if the query has one, and otherwise by its LID. If the query has
// both, the caller checks that they belong to the same port.
std::optional<mapc_port> Destination(const Snapshot& snapshot, const ibv_path_record& wanted) {
  const Result<HostPort> found = IsBlank(wanted.dgid) ? snapshot.FindLid(be16toh(wanted.dlid))
                                                      : snapshot.FindGid(wanted.dgid.raw);
  if (!found) return std::nullopt;
  const Result<mapc_port> port = snapshot.Port(found->host, found->port);
  return port ? std::optional(*port) : std::nullopt;
}

// An interface that is listed in a host's fabric_interfaces does not say which port carries it.
// Returns port index 0 if `text` is the address of such an interface and the host has only one
// port. Otherwise returns MAPC_NONE.
std::uint32_t PortOfDeclaredInterface(const Snapshot& snapshot, std::uint32_t index,
                                      std::string_view text) {
  const Result<mapc_host> host = snapshot.Host(index);
  if (!host || host->ports != 1) return MAPC_NONE;
  for (std::uint32_t i = 0; i < host->addresses; ++i) {
    const Result<mapc_address> address = snapshot.Address(index, i);
    if (address && address->network == MAPC_NETWORK_FABRIC && address->text == text) return 0;
  }
  return MAPC_NONE;
}

}  // namespace

LocalMap OpenLocalMap(const OwnPort& own, WallTime now) {
  const auto subnets = Subnets();
  if (!subnets) return {.why_no_paths = mapc_status_text(subnets.status())};
  LocalMap best;
  for (const std::string& run_dir : *subnets) {
    if (best.why_no_paths) ConsiderMap(run_dir.c_str(), own, now, best);
  }
  return best;
}

bool IsBlank(const ibv_gid& gid) {
  return gid.global.subnet_prefix == 0 && gid.global.interface_id == 0;
}

std::optional<ibv_gid> FindGid(const Snapshot& snapshot, const OwnPort& own,
                               const acm_ep_addr_data& address) {
  std::array<char, ACM_MAX_ADDRESS + 1> text{};  // A client's name may lack its terminating zero.
  if (address.type == ACM_EP_INFO_NAME) {
    std::memcpy(text.data(), address.info.name, ACM_MAX_ADDRESS);
  } else {
    inet_ntop(address.type == ACM_EP_INFO_ADDRESS_IP ? AF_INET : AF_INET6, address.info.addr,
              text.data(), text.size());
  }
  HostPort at;  // Snapshot::Port() fails while either index is MAPC_NONE.
  if (const Result<HostPort> found = snapshot.FindAddress(text.data())) {
    at = *found;
    if (at.port == MAPC_NONE) at.port = PortOfDeclaredInterface(snapshot, at.host, text.data());
  } else if (found.status() == MAPC_ERR_INVALID) {
    const Result<std::uint32_t> host = snapshot.FindName(text.data());
    if (!host) return std::nullopt;
    if (const auto peer = snapshot.RailPeer(GuidOf(own.gid), *host)) at = {*host, *peer};
  }
  const Result<mapc_port> port = snapshot.Port(at.host, at.port);
  return port ? std::optional(GidInOwnSubnet(own, port->guid)) : std::nullopt;
}

std::optional<ibv_path_record> RecordFor(const Snapshot& snapshot, const OwnPort& own,
                                         const ibv_path_record& wanted) {
  // Any other source GID is an alias of this port, which only the SA knows.
  const bool is_ours = IsBlank(wanted.sgid) || std::memcmp(wanted.sgid.raw, own.gid.raw, 16) == 0;
  const std::optional<mapc_port> to = Destination(snapshot, wanted);
  if (!is_ours || !to || HasConstraints(wanted)) return std::nullopt;

  // If a LID does not belong to its port, the offset is out of range, and mapc_snapshot_path fails.
  const std::uint16_t slid = wanted.slid != 0 ? be16toh(wanted.slid) : own.lid;
  const std::uint16_t dlid = wanted.dlid != 0 ? be16toh(wanted.dlid) : to->lid;
  const std::uint64_t from = GuidOf(own.gid);
  const std::uint16_t pkey = be16toh(wanted.pkey);
  const Result<mapc_path> out = snapshot.Path(from, to->guid, dlid - to->lid, pkey);
  const Result<mapc_path> back = snapshot.Path(to->guid, from, slid - own.lid, pkey);
  if (!out || !back || out->exact == 0) return std::nullopt;
  return ibv_path_record{.dgid = GidInOwnSubnet(own, to->guid),
                         .sgid = own.gid,
                         .dlid = htobe16(dlid),
                         .slid = htobe16(slid),
                         .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE,
                         .pkey = htobe16(out->pkey),
                         .qosclass_sl = htobe16(out->sl),
                         .mtu = static_cast<std::uint8_t>(kExactly | MtuCode(out->mtu)),
                         .rate = static_cast<std::uint8_t>(kExactly | out->rate),
                         .packetlifetime = static_cast<std::uint8_t>(kExactly | out->packet_life)};
}

}  // namespace mapclient::acm
