// Limits how fast each local user can send. gRPC reads whatever arrives, and 30 bytes that start
// and cancel a call cost it 13 kB until the call's turn comes, with no bound of its own.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "common/base/files.h"

namespace mapperd {

// Carries bytes both ways on a thread of its own, which starts with the first connection and sleeps
// while nothing is sent.
class Throttle {
 public:
  // For all of a user's connections together. As much may come at once, which is enough for a job
  // whose 256 ranks all connect and ask.
  static constexpr std::int64_t kBytesPerSecond = 128 << 10;

  // gRPC keeps a header of any length until it has all of it. So once a user's open connections
  // have sent `most_bytes` in all, the one that has sent most is closed.
  explicit Throttle(std::int64_t most_bytes = 16 << 20) : most_bytes_(most_bytes) {}
  ~Throttle();

  // Returns what to serve in place of the non-blocking `client`, or nothing if there are no
  // descriptors. Closing either closes the other. Any thread may call it.
  Descriptor Wrap(Descriptor client, uid_t user);

 private:
  using Clock = std::chrono::steady_clock;
  struct Connection {
    Descriptor client;
    Descriptor server;
    uid_t user = 0;
    std::int64_t sent = 0;
    bool client_full = false;  // It takes no more bytes for now; likewise the next.
    bool server_full = false;
  };

  void Run(const std::stop_token& stop);
  // False once the connection has ended.
  bool Carry(Connection& connection, short client_events, short server_events);
  void CloseTalkers(std::list<Connection>& connections) const;
  std::int64_t Allowance(uid_t user) const;
  void Charge(uid_t user, std::int64_t bytes);

  const std::int64_t most_bytes_;
  std::mutex mutex_;  // Guards the next two.
  std::list<Connection> arrived_;
  Descriptor wake_;
  std::map<uid_t, Clock::time_point> rested_at_;  // When a user has the whole allowance again.
  std::jthread thread_;
};

}  // namespace mapperd
