// The accept loop behind the daemon's listening sockets, unix and TCP alike.
#pragma once

#include <functional>

#include "common/base/event_loop.h"
#include "common/base/files.h"

namespace mapperd {

// Accepts connections on an EventLoop. While the process is out of descriptors or memory, clients
// wait in the kernel's backlog and the acceptor keeps retrying.
//
// Any thread may create or destroy an Acceptor. No callback runs after the destructor returns.
class Acceptor {
 public:
  // `socket` is already listening. `on_connection` gets each connection as a non-blocking
  // descriptor. `may_accept`, if given, is asked first, and false leaves the client in the backlog
  // until the next retry. Both callbacks run on `loop`, which must outlive the acceptor.
  Acceptor(EventLoop& loop, Descriptor socket, std::function<void(Descriptor)> on_connection,
           std::function<bool()> may_accept = nullptr);
  ~Acceptor();

  // Retries now, for example because `may_accept` has become true. Call it on the loop.
  void Resume();

 private:
  void Accept();

  EventLoop& loop_;
  const Descriptor socket_;
  const std::function<void(Descriptor)> on_connection_;
  const std::function<bool()> may_accept_;
  EventLoop::Source watch_;  // Empty during the wait for a retry.
  EventLoop::Source retry_timer_;
};

}  // namespace mapperd
