#include "tools/mapctl/prove/rdma.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <rdma/rdma_netlink.h>

#include <filesystem>
#include <fstream>

#include "fmt/core.h"
#include "tools/mapctl/prove/processes.h"

namespace mapperd::prove {
namespace {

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
