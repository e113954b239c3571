// This host's network interfaces: which network each is on, what it has sent, and what it carries.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/mapctl/prove/ledger.h"
#include "tools/mapctl/prove/netlink.h"

namespace mapperd::prove {

struct Link {
  std::string name;
  Network network = Network::kEthernet;
  bool is_loopback = false;
  bool repeats_another = false;  // A VLAN, or a member of a bond or a bridge.
  std::string port_guid;         // Under IPoIB, as sysfs ends a GID: "0002:c903:0008:0e85".
  std::uint64_t sent_bytes = 0;
  std::uint64_t sent_packets = 0;
};
using Links = std::map<int, Link>;  // By index.

// With no map on this host, only real IPoIB is on the fabric.
absl::StatusOr<Links> ReadLinks();

// The index of the interface that the kernel routes `flow` through, which is the loopback for any
// address of this host.
absl::StatusOr<int> RouteOf(Netlink& routes, const Flow& flow);

}  // namespace mapperd::prove
