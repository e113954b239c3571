// The sockets of this network namespace, from sock_diag.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tools/mapctl/prove/netlink.h"
#include "tools/mapctl/prove/socket_tracker.h"

namespace mapperd::prove {

// Lists the connected TCP sockets, including those that are closed but still sending.
absl::StatusOr<std::vector<Socket>> ReadTcpSockets();
// Lists the UDP sockets that are bound to a port, which includes every one that has sent. The
// kernel counts no bytes for them.
absl::StatusOr<std::vector<Socket>> ReadUdpSockets();

// Receives the final counts of TCP sockets, which the kernel announces as it frees them. These
// sockets no longer have an inode or a user.
class ClosedSockets {
 public:
  ClosedSockets();
  int fd() const { return netlink_.fd(); }
  std::vector<Socket> Take();  // Never waits.

 private:
  Netlink netlink_;
};

}  // namespace mapperd::prove
