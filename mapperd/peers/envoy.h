// Carries requests to one peer cluster, and chooses among its candidates.
#pragma once

#include <list>
#include <map>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "common/rpc/connections.h"
#include "mapperd/requests/embassy.h"

namespace mapperd::peers {

// What an envoy and a consul do with links.
struct Line {
  std::function<ConnectionId(const std::string& address)> dial;
  std::function<void(ConnectionId, std::string)> send;
  std::function<void(ConnectionId)> close;
};

// For one thread. It has no clock, and ignores links that are not its own. A request goes to the
// candidate that last answered, and to the next one too whenever one fails or is slow: all requests
// only read, so it does no harm if several get one.
class Envoy {
 public:
  static constexpr std::size_t kMostUnderWay = 8;
  static constexpr std::size_t kMostRequests = 128;  // With those that wait their turn.
  static constexpr std::chrono::milliseconds kPatience{4500};
  static constexpr std::chrono::milliseconds kHeadStart{500};  // Of a candidate over the next.
  // A new link takes further requests for this long, which saves a crowd its handshakes.
  static constexpr std::chrono::seconds kReuse{3};

  Envoy(PeerCluster peer, const Line& line) : peer_(std::move(peer)), line_(line) {}

  const PeerCluster& peer() const { return peer_; }
  const absl::Status& trouble() const { return trouble_; }  // Of the last request that ended.

  // Call Tick after each of these.
  void Ask(std::string request, requests::Embassy::Done done, Clock::time_point now);
  void OnOpen(ConnectionId link, const Identity& who);
  void OnMessage(ConnectionId link, const std::string& bytes);
  void OnClose(ConnectionId link, const absl::Status& why);
  Clock::time_point Tick(Clock::time_point now);  // Returns when it is next due, or kNever.

 private:
  struct Request {
    std::string bytes;
    requests::Embassy::Done done;
    Clock::time_point ends_at;
    Clock::time_point next_try_at;
    std::size_t first = 0;   // The candidate that was dialed first.
    std::size_t dialed = 0;  // How many have been.
    bool has_started = false;
    absl::Status failure;  // The most telling so far.
  };
  struct Call {
    std::size_t candidate = 0;
    Clock::time_point retires_at;
    Request* request = nullptr;  // Null while it is free.
  };

  void Try(Request& request, Clock::time_point now);
  void Fail(ConnectionId link, const absl::Status& why);
  void End(Request& request, absl::StatusOr<std::string> result);
  void HangUpIf(const std::function<bool(const Call&)>& condition);

  const PeerCluster peer_;
  const Line& line_;
  std::list<Request> requests_;  // Oldest first.
  std::map<ConnectionId, Call> calls_;
  std::size_t preferred_ = 0;
  absl::Status trouble_;
};

}  // namespace mapperd::peers
