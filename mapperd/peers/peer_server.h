// Serves the connections that peer clusters open, and enforces each peer's quotas.
#pragma once

#include "mapperd/peers/peer_client.h"

namespace mapperd::peers {

// A state machine for one thread. The time is passed in, and events of connections that it does not
// serve are ignored. A connection carries one request at a time, and is closed if it breaks that
// rule or a limit.
class PeerServer {
 public:
  static constexpr std::size_t kMaxConnectionsPerPeer = 2 * PeerClient::kMaxInFlight;
  static constexpr std::size_t kMaxRequestBytes = 8 << 10;
  static constexpr std::chrono::seconds kMaxConnectionAge{10};
  static_assert(kMaxConnectionAge > PeerClient::kReuseTime + PeerClient::kTimeout);
  // The limit on the total size of the replies on one connection. It bounds the memory that a peer
  // can take by not reading.
  static constexpr std::size_t kMaxReplyBytes =
      4 * Connections::PeerClusterHandler::kMaxBytesToDialer;

  // Takes a request. Reply() must be called for it later, after the handler has returned.
  using Handler =
      std::function<void(ConnectionId, const std::string& origin, const std::string& request)>;

  PeerServer(const PeerTransport& transport, Handler handler)
      : transport_(transport), handler_(std::move(handler)) {}

  void OnOpen(ConnectionId connection, const Identity& identity, Clock::time_point now);
  void OnMessage(ConnectionId connection, const std::string& bytes);
  void OnClose(ConnectionId connection) { sessions_.erase(connection); }
  void Reply(ConnectionId connection, std::string bytes);
  Clock::time_point Tick(Clock::time_point now);  // Returns when to call it again, or kNever.

 private:
  struct Session {
    std::string origin;
    Clock::time_point deadline;
    bool awaits_reply = false;
    std::size_t bytes_sent = 0;
  };

  void Close(ConnectionId connection);

  const PeerTransport& transport_;
  const Handler handler_;
  std::map<ConnectionId, Session> sessions_;
};

}  // namespace mapperd::peers
