// This host's network interfaces: the network that each is on, its counters, and the routes through
// it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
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

}  // namespace mapperd::prove
