// Sends requests to one peer cluster, and fails over among its candidates.
#pragma once

#include <list>
#include <map>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "common/rpc/connections.h"

namespace mapperd::peers {

// The operations on connections that PeerClient and PeerServer need.
struct PeerTransport {
  std::function<ConnectionId(const std::string& address)> dial;
  std::function<void(ConnectionId, std::string)> send;
  std::function<void(ConnectionId)> close;
};

// A state machine for one thread. The time is passed in, and events of connections that it did not
// dial are ignored.
//
// A request goes first to the candidate that last answered. Whenever a candidate fails or is slow,
// the request goes to the next one too. That is harmless, because requests to a peer only read.
class PeerClient {
 public:
  // Takes the peer's reply, or:
  //   PermissionDenied    one side does not accept the other as a peer
  //   ResourceExhausted   too many requests wait for this peer
  //   Unavailable         the peer does not answer
  using Done = std::function<void(absl::StatusOr<std::string>)>;

  static constexpr std::size_t kMaxInFlight = 8;
  static constexpr std::size_t kMaxRequests = 128;  // Including those that wait for their turn.
  static constexpr std::chrono::milliseconds kTimeout{4500};
  // How long a candidate may be silent before the next candidate is asked too.
  static constexpr std::chrono::milliseconds kHedgeDelay{500};
  // A new connection takes further requests for this long, so that a burst needs few handshakes.
  static constexpr std::chrono::seconds kReuseTime{3};

  PeerClient(PeerCluster peer, const PeerTransport& transport)
      : peer_(std::move(peer)), transport_(transport) {}

  const PeerCluster& peer() const { return peer_; }
  const absl::Status& last_status() const { return last_status_; }  // Of the last finished request.

  // Call Tick after each of these four.
  void Ask(std::string request, Done done, Clock::time_point now);
  void OnOpen(ConnectionId connection, const Identity& identity);
  void OnMessage(ConnectionId connection, const std::string& bytes);
  void OnClose(ConnectionId connection, const absl::Status& why);
  Clock::time_point Tick(Clock::time_point now);  // Returns when to call it again, or kNever.

 private:
  struct Request {
    std::string bytes;
    Done done;
    Clock::time_point deadline;
    Clock::time_point next_attempt_at;
    std::size_t first_candidate = 0;
    std::size_t dialed = 0;  // How many candidates have been dialed.
    bool has_started = false;
    absl::Status error;  // The most informative one so far.
  };
  struct Connection {
    std::size_t candidate = 0;
    Clock::time_point reusable_until;
    Request* request = nullptr;  // Null while the connection is idle.
  };

  void Attempt(Request& request, Clock::time_point now);
  void Finish(Request& request, absl::StatusOr<std::string> result);
  void CloseIf(const std::function<bool(const Connection&)>& condition);

  const PeerCluster peer_;
  const PeerTransport& transport_;
  std::list<Request> requests_;  // Oldest first.
  std::map<ConnectionId, Connection> connections_;
  std::size_t preferred_candidate_ = 0;
  absl::Status last_status_;
};

}  // namespace mapperd::peers
