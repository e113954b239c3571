// The sockets of this network namespace, from sock_diag.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tools/mapctl/prove/ledger.h"
#include "tools/mapctl/prove/netlink.h"

namespace mapperd::prove {

// Connected TCP sockets, those that are closed but still sending included.
absl::StatusOr<std::vector<Socket>> ReadTcpSockets();
// UDP sockets that have a port, as any has that has sent. The kernel counts no bytes for them.
absl::StatusOr<std::vector<Socket>> ReadUdpSockets();

// The last counts of TCP sockets, which the kernel announces as it frees them. They no longer have
// an inode or a user.
class Closings {
 public:
  Closings();
  int fd() const { return netlink_.fd(); }
  std::vector<Socket> Take();  // Never waits.

 private:
  Netlink netlink_;
};

}  // namespace mapperd::prove
