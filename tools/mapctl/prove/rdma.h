// This host's RDMA ports: who has queue pairs on them, and what they have sent.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "tools/mapctl/prove/links.h"

namespace mapperd::prove {

struct Port {
  // Whether that interface's counters overlap the port's.
  bool Overlaps(const Link& link) const;

  bool is_soft = false;
  bool is_ethernet = false;  // RoCE in hardware.
  std::uint64_t sent = 0;    // In its lifetime: bytes, or packets if it is soft.
  std::string interface;     // Under a soft one.
  std::string gid;
};

// By "mlx5_0:1". A port whose driver counts nothing that we can use is left out.
std::map<std::string, Port> ReadPorts();

// The owners of the queue pairs that can send on each port. Zero stands for a process that cannot
// be seen from here, and for the kernel's connections, such as a file system's. The kernel's queue
// pairs for management and for IPoIB's datagrams are on every port, and are left out.
absl::StatusOr<std::map<std::string, std::set<Pid>>> ReadQueuePairOwners();

}  // namespace mapperd::prove
