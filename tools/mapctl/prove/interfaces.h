// This host's network interfaces and RDMA ports: the network that each is on, what it has sent, and
// which routes and queue pairs use it.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "tools/mapctl/prove/netlink.h"
#include "tools/mapctl/prove/socket_tracker.h"

namespace mapperd::prove {

struct Interface {
  std::string name;
  Network network = Network::kEthernet;
  bool is_loopback = false;
  bool repeats_another = false;  // A VLAN, or a member of a bond or a bridge.
  std::string port_guid;         // For IPoIB, in sysfs's form: "0002:c903:0008:0e85".
  std::uint64_t sent_bytes = 0;
  std::uint64_t sent_packets = 0;
};
using Interfaces = std::map<int, Interface>;  // By index.

// Lists the interfaces. If this host has no map, only real IPoIB interfaces count as on the fabric.
absl::StatusOr<Interfaces> ReadInterfaces();

// Returns the index of the interface that the kernel routes `flow` through. For any address of this
// host, that is the loopback interface.
absl::StatusOr<int> RouteOf(Netlink& routes, const Flow& flow);

struct RdmaPort {
  // Whether the interface's counters and this port's count some of the same packets.
  bool Overlaps(const Interface& interface) const;

  bool is_soft = false;      // Soft-RoCE.
  bool is_ethernet = false;  // RoCE in hardware.
  std::uint64_t sent = 0;    // In its lifetime: bytes, or packets for Soft-RoCE.
  std::string netdev;        // The interface under a Soft-RoCE port.
  std::string gid;
};

// Returns the ports by name, such as "mlx5_0:1". A port whose driver has no usable counter is left
// out.
std::map<std::string, RdmaPort> ReadPorts();

// The owners of the queue pairs that can send on each port. Zero stands for a process that cannot
// be seen from here, and for the kernel's connections, such as a file system's. The kernel's queue
// pairs for management and for IPoIB's datagrams are on every port, and are left out.
absl::StatusOr<std::map<std::string, std::set<Pid>>> ReadQueuePairOwners();

}  // namespace mapperd::prove
