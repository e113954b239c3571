#include "tools/mapctl/prove/interfaces.h"

#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/util/status_macros.h"
#include "fmt/format.h"
#include "mapclient.hpp"
#include "tools/mapctl/prove/processes.h"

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

namespace fs = std::filesystem;

// The values of ibv_qp_type and ibv_qp_state.
constexpr int kReliableConnection = 2;
constexpr int kReadyToReceive = 2;  // From this state on, a queue pair answers RDMA reads.

template <typename T>
std::optional<T> Read(const fs::path& path) {
  T value;
  if (std::ifstream(path) >> value) return value;
  return std::nullopt;
}

std::optional<RdmaPort> ReadPort(const fs::path& folder) {
  if (const auto words = Read<std::uint64_t>(folder / "counters/port_xmit_data")) {
    return RdmaPort{.is_ethernet = Read<std::string>(folder / "link_layer") == "Ethernet",
                    .sent = *words * 4,
                    .gid = Read<std::string>(folder / "gids/0").value_or("")};
  }
  const auto packets = Read<std::uint64_t>(folder / "hw_counters/sent_pkts");
  const auto under = Read<std::string>(folder / "gid_attrs/ndevs/0");
  if (!packets || !under) return std::nullopt;
  return RdmaPort{.is_soft = true, .sent = *packets, .netdev = *under};
}

void AddOwners(nlmsghdr* message, std::map<std::string, std::set<Pid>>& owners) {
  const nlattr* device = nlmsg_find_attr(message, 0, RDMA_NLDEV_ATTR_DEV_NAME);
  const nlattr* table = nlmsg_find_attr(message, 0, RDMA_NLDEV_ATTR_RES_QP);
  if (device == nullptr || table == nullptr) return;
  int left = nla_len(table);
  for (auto* pair = static_cast<nlattr*>(nla_data(table)); nla_ok(pair, left) != 0;
       pair = nla_next(pair, &left)) {
    const nlattr* port = NestedAttribute(pair, RDMA_NLDEV_ATTR_PORT_INDEX);
    const nlattr* type = NestedAttribute(pair, RDMA_NLDEV_ATTR_RES_TYPE);
    const nlattr* state = NestedAttribute(pair, RDMA_NLDEV_ATTR_RES_STATE);
    const nlattr* pid = NestedAttribute(pair, RDMA_NLDEV_ATTR_RES_PID);
    if (port == nullptr || type == nullptr || state == nullptr) continue;
    const bool is_kernels = NestedAttribute(pair, RDMA_NLDEV_ATTR_RES_KERN_NAME) != nullptr;
    if (nla_get_u8(state) < kReadyToReceive ||
        (is_kernels && nla_get_u8(type) != kReliableConnection)) {
      continue;
    }
    // The kernel reports the thread that created the queue pair, not its process.
    owners[fmt::format("{}:{}", nla_get_string(device), nla_get_u32(port))].insert(
        pid == nullptr ? Pid{} : ProcessOfThread(static_cast<Pid>(nla_get_u32(pid))));
  }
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

bool RdmaPort::Overlaps(const Interface& interface) const {
  if (is_soft) return interface.name == netdev;
  return !interface.port_guid.empty() && !interface.repeats_another &&
         gid.ends_with(interface.port_guid);
}

std::map<std::string, RdmaPort> ReadPorts() {
  std::map<std::string, RdmaPort> ports;
  for (const fs::path& device : Entries("/sys/class/infiniband")) {
    for (const fs::path& port : Entries(device / "ports")) {
      if (const auto counts = ReadPort(port)) {
        ports[device.filename().string() + ':' + port.filename().string()] = *counts;
      }
    }
  }
  return ports;
}

absl::StatusOr<std::map<std::string, std::set<Pid>>> ReadQueuePairOwners() {
  Netlink netlink(NETLINK_RDMA);
  std::vector<std::uint32_t> devices;
  absl::Status status = netlink.Ask(
      RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET), NLM_F_DUMP, {}, {},
      [&](nlmsghdr* message) {
        devices.push_back(nla_get_u32(nlmsg_find_attr(message, 0, RDMA_NLDEV_ATTR_DEV_INDEX)));
      });
  std::map<std::string, std::set<Pid>> owners;
  for (const std::uint32_t device : devices) {
    status.Update(netlink.Ask(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_QP_GET),
                              NLM_F_DUMP, {}, {{RDMA_NLDEV_ATTR_DEV_INDEX, BytesOf(device)}},
                              [&](nlmsghdr* message) { AddOwners(message, owners); }));
  }
  if (!status.ok()) return status;
  return owners;
}

}  // namespace mapperd::prove
