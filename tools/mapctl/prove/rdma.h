// This host's RDMA ports: who has queue pairs on them, and what they have sent.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "tools/mapctl/prove/interfaces.h"

namespace mapperd::prove {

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
