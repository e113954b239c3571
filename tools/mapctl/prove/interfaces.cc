#include "tools/mapctl/prove/interfaces.h"

#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

#include <algorithm>
#include <set>

#include "core/util/status_macros.h"
#include "fmt/format.h"
#include "mapclient.hpp"

namespace mapperd::prove {
namespace {

std::set<std::string> DeclaredInterfaces() {
  std::set<std::string> names;
  const mapclient::Snapshot map = *mapclient::Snapshot::Open();  // If it fails, so do look-ups.
  const auto self = map.Self();
  if (!self) return names;
  for (std::uint32_t i = 0; const auto address = map.Address(*self, i); ++i) {
    if (address->network == MAPC_NETWORK_FABRIC) names.insert(address->interface);
  }
  return names;
}

// An IPoIB hardware address ends with the port's GUID (RFC 4391, section 9.1.1).
std::string PortGuid(const nlattr* address) {
  std::array<std::uint16_t, 10> words{};
  nla_memcpy(words.data(), address, sizeof words);
  for (std::uint16_t& word : words) word = be16toh(word);
  return fmt::format("{:04x}", fmt::join(std::span(words).last(4), ":"));
}

bool IsVlan(const nlattr* details) {
  const nlattr* kind = details != nullptr ? NestedAttribute(details, IFLA_INFO_KIND) : nullptr;
  return kind != nullptr && nla_strcmp(kind, "vlan") == 0;
}

}  // namespace

absl::StatusOr<Interfaces> ReadInterfaces() {
  const std::set<std::string> declared = DeclaredInterfaces();
  Interfaces interfaces;
  const auto add = [&](nlmsghdr* message) {
    const auto& head = *static_cast<const ifinfomsg*>(nlmsg_data(message));
    const auto find = [&](int type) { return nlmsg_find_attr(message, sizeof head, type); };
    const std::string name = nla_get_string(find(IFLA_IFNAME));
    const bool is_ipoib = head.ifi_type == ARPHRD_INFINIBAND;
    rtnl_link_stats64 counts{};
    nla_memcpy(&counts, find(IFLA_STATS64), sizeof counts);
    interfaces[head.ifi_index] = {
        .name = name,
        .network = is_ipoib || declared.contains(name) ? Network::kIpoib : Network::kEthernet,
        .is_loopback = (head.ifi_flags & IFF_LOOPBACK) != 0,
        .repeats_another = find(IFLA_MASTER) != nullptr || IsVlan(find(IFLA_LINKINFO)),
        .port_guid = is_ipoib ? PortGuid(find(IFLA_ADDRESS)) : "",
        .sent_bytes = counts.tx_bytes,
        .sent_packets = counts.tx_packets};
  };
  RETURN_IF_ERROR(
      Netlink(NETLINK_ROUTE).Ask(RTM_GETLINK, NLM_F_DUMP, BytesOf(ifinfomsg{}), {}, add));
  return interfaces;
}

absl::StatusOr<int> RouteOf(Netlink& routes, const Flow& flow) {
  constexpr std::array<std::uint8_t, 12> kIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const bool is_ipv4 = std::equal(kIpv4.begin(), kIpv4.end(), flow.to.begin());
  const std::uint8_t bytes = is_ipv4 ? 4 : 16;
  const rtmsg request{.rtm_family = static_cast<std::uint8_t>(is_ipv4 ? AF_INET : AF_INET6),
                      .rtm_dst_len = static_cast<std::uint8_t>(8 * bytes),
                      .rtm_src_len = static_cast<std::uint8_t>(8 * bytes)};
  int index = 0;
  const auto read = [&](nlmsghdr* message) {
    constexpr int kLoopback = 1;  // In every namespace.
    const nlattr* out = nlmsg_find_attr(message, sizeof request, RTA_OIF);
    if (out != nullptr) index = nla_get_u32(out);
    if (static_cast<const rtmsg*>(nlmsg_data(message))->rtm_type == RTN_LOCAL) index = kLoopback;
  };
  RETURN_IF_ERROR(routes.Ask(RTM_GETROUTE, 0, BytesOf(request),
                             {{RTA_DST, BytesOf(flow.to).last(bytes)},
                              {RTA_SRC, BytesOf(flow.from).last(bytes)},
                              {RTA_OIF, BytesOf(flow.bound_interface)}},
                             read));
  return index;
}

}  // namespace mapperd::prove
