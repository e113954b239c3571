// Receives the peers' links, and holds each peer to its share.
#pragma once

#include "mapperd/peers/envoy.h"

namespace mapperd::peers {

// For one thread. It has no clock, and ignores links that are not its own. A link carries one
// request at a time; one that breaks a rule is closed.
class Consul {
 public:
  static constexpr std::size_t kMostLinks = 2 * Envoy::kMostUnderWay;  // Of one peer.
  static constexpr std::size_t kMostRequestBytes = 8 << 10;
  static constexpr std::chrono::seconds kLongestLink{10};
  static_assert(kLongestLink > Envoy::kReuse + Envoy::kPatience);
  // What may wait for a peer that does not read, and so all that one link is ever sent.
  static constexpr std::size_t kMostReplyBytes = 4 * Connections::Foreign::kMaxBytesToDialer;

  // Reply must be called later, and not from within.
  using Serve =
      std::function<void(ConnectionId, const std::string& origin, const std::string& request)>;

  Consul(const Line& line, Serve serve) : line_(line), serve_(std::move(serve)) {}

  void OnOpen(ConnectionId link, const Identity& who, Clock::time_point now);
  void OnMessage(ConnectionId link, const std::string& bytes);
  void OnClose(ConnectionId link) { visits_.erase(link); }
  void Reply(ConnectionId link, std::string bytes);
  Clock::time_point Tick(Clock::time_point now);  // Returns when it is next due, or kNever.

 private:
  struct Visit {
    std::string origin;
    Clock::time_point ends_at;
    bool is_waiting = false;
    std::size_t sent = 0;
  };

  void Dismiss(ConnectionId link);

  const Line& line_;
  const Serve serve_;
  std::map<ConnectionId, Visit> visits_;
};

}  // namespace mapperd::peers
