#include "libmapclient/integrations/ibacm/records.h"

#include <arpa/inet.h>
#include <endian.h>

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

namespace mapclient::acm {
namespace {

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
std::optional<mapc_port> Destination(const mapc_snapshot& snapshot, const ibv_path_record& wanted) {
  std::uint32_t host = 0, index = 0;
  mapc_port port{};
  mapc_status status = IsBlank(wanted.dgid)
                           ? mapc_snapshot_find_lid(&snapshot, be16toh(wanted.dlid), &host, &index)
                           : mapc_snapshot_find_gid(&snapshot, wanted.dgid.raw, &host, &index);
  if (status == MAPC_OK) status = mapc_snapshot_port(&snapshot, host, index, &port, sizeof port);
  return status == MAPC_OK ? std::optional(port) : std::nullopt;
}

// An interface that is listed in a host's fabric_interfaces does not say which port carries it.
// Returns port index 0 if `text` is the address of such an interface and the host has only one
// port. Otherwise returns MAPC_NONE.
std::uint32_t PortOfDeclaredInterface(const mapc_snapshot& snapshot, std::uint32_t index,
                                      std::string_view text) {
  mapc_host host{};
  if (mapc_snapshot_host(&snapshot, index, &host, sizeof host) != MAPC_OK || host.ports != 1) {
    return MAPC_NONE;
  }
  for (std::uint32_t i = 0; i < host.addresses; ++i) {
    mapc_address address{};
    if (mapc_snapshot_address(&snapshot, index, i, &address, sizeof address) == MAPC_OK &&
        address.network == MAPC_NETWORK_FABRIC && address.text == text) {
      return 0;
    }
  }
  return MAPC_NONE;
}

}  // namespace

bool IsBlank(const ibv_gid& gid) {
  return gid.global.subnet_prefix == 0 && gid.global.interface_id == 0;
}

std::optional<ibv_gid> FindGid(const mapc_snapshot& snapshot, const OwnPort& own,
                               const acm_ep_addr_data& address) {
  std::array<char, ACM_MAX_ADDRESS + 1> text{};  // A client's name may lack its terminating zero.
  if (address.type == ACM_EP_INFO_NAME) {
    std::memcpy(text.data(), address.info.name, ACM_MAX_ADDRESS);
  } else {
    inet_ntop(address.type == ACM_EP_INFO_ADDRESS_IP ? AF_INET : AF_INET6, address.info.addr,
              text.data(), text.size());
  }
  std::uint32_t host = 0, index = MAPC_NONE;
  mapc_status status = mapc_snapshot_find_address(&snapshot, text.data(), &host, &index);
  if (status == MAPC_OK && index == MAPC_NONE) {
    index = PortOfDeclaredInterface(snapshot, host, text.data());
  } else if (status == MAPC_ERR_INVALID) {
    status = mapc_snapshot_find_name(&snapshot, text.data(), &host);
    if (status == MAPC_OK)
      status = mapc_snapshot_rail_peer(&snapshot, GuidOf(own.gid), host, &index);
  }
  mapc_port port{};
  if (status != MAPC_OK || index == MAPC_NONE ||
      mapc_snapshot_port(&snapshot, host, index, &port, sizeof port) != MAPC_OK) {
    return std::nullopt;
  }
  return GidInOwnSubnet(own, port.guid);
}

std::optional<ibv_path_record> RecordFor(const mapc_snapshot& snapshot, const OwnPort& own,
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
  mapc_path out{}, back{};
  if (mapc_snapshot_path(&snapshot, from, to->guid, dlid - to->lid, pkey, &out, sizeof out) !=
          MAPC_OK ||
      mapc_snapshot_path(&snapshot, to->guid, from, slid - own.lid, pkey, &back, sizeof back) !=
          MAPC_OK ||
      out.exact == 0) {
    return std::nullopt;
  }
  return ibv_path_record{.dgid = GidInOwnSubnet(own, to->guid),
                         .sgid = own.gid,
                         .dlid = htobe16(dlid),
                         .slid = htobe16(slid),
                         .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE,
                         .pkey = htobe16(out.pkey),
                         .qosclass_sl = htobe16(out.sl),
                         .mtu = static_cast<std::uint8_t>(kExactly | MtuCode(out.mtu)),
                         .rate = static_cast<std::uint8_t>(kExactly | out.rate),
                         .packetlifetime = static_cast<std::uint8_t>(kExactly | out.packet_life)};
}

}  // namespace mapclient::acm
