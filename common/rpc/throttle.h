// Limits how fast each local user can send to a gRPC server. gRPC reads whatever arrives, with no
// limit of its own. For example, a client needs only 30 bytes to start and cancel a call, and the
// server then holds 13 kB of memory until it has handled that call.
#pragma once

#include <sys/types.h>

#include <list>
#include <map>

#include "common/base/event_loop.h"

namespace mapperd {

// A proxy between clients and the server. It copies bytes in both directions on an EventLoop, and
// causes no wake-up while nothing is sent. Any thread may call it.
class Throttle {
 public:
  // The rate of all of a user's connections together. A burst of the same size is allowed, which is
  // enough for the 256 ranks of a job to connect and send a request.
  static constexpr std::int64_t kBytesPerSecond = 128 << 10;

  // gRPC buffers a header of any length until it is complete. Therefore, once a user's open
  // connections have sent more than `max_total_bytes`, the one that has sent the most is closed.
  // `loop` must outlive the throttle.
  explicit Throttle(EventLoop& loop, std::int64_t max_total_bytes = 16 << 20)
      : loop_(loop), max_total_bytes_(max_total_bytes) {}
  ~Throttle();

  // Returns the socket to serve in place of the non-blocking socket `client`, or an empty
  // descriptor if the process has run out. When either side closes, the throttle closes the other.
  Descriptor Wrap(Descriptor client, uid_t user);

 private:
  struct Side {
    Descriptor socket;
    EventLoop::Source watch;
    bool is_full = false;  // The socket's send buffer has no room.
  };
  struct Connection {
    Side client;
    Side server;
    uid_t user = 0;
    std::int64_t bytes_from_client = 0;
  };
  using Iterator = std::list<Connection>::iterator;

  static std::optional<std::int64_t> Forward(const Side& from, Side& to, std::int64_t max_bytes);
  void OnClientReady(Iterator connection, std::uint32_t events);
  void OnServerReady(Iterator connection, std::uint32_t events);
  void UpdateWatches(Connection& connection);
  void EnforceTotal(uid_t user);
  std::int64_t Allowance(uid_t user) const;  // The bytes that `user` may send now.

  EventLoop& loop_;
  const std::int64_t max_total_bytes_;

  // Only the loop uses the members below.
  std::list<Connection> connections_;
  // A token bucket for each user, stored as the time at which the bucket will be full again.
  std::map<uid_t, Clock::time_point> refilled_at_;
  EventLoop::Source resume_timer_;  // Set while any client is paused.
};

}  // namespace mapperd
