// Accepts the TCP connections of Connections, and ends them. gRPC's own listener will not do: it
// holds any number of strangers for as long as they like, and stops for good after one EMFILE.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "common/base/clock.h"
#include "common/base/files.h"

namespace mapperd {

// The far end of a connection.
struct Remote {
  std::string host;  // An IP address. IPv6 is in brackets.
  std::string port;

  // From gRPC's name for a peer, such as "ipv6:%5B::1%5D:7473".
  static Remote FromUri(std::string_view uri);
};

// A connection is a guest until it is kept, and again once it is dismissed. Guests are few and do
// not stay. Any thread may call it. With no guests, its thread sleeps.
class Gate {
 public:
  static constexpr int kMostGuests = 64;  // Further ones wait in the kernel's backlog.
  static constexpr std::chrono::seconds kLongestVisit{10};
  static constexpr std::chrono::seconds kVisitWhileOthersWait{2};
  static constexpr std::chrono::seconds kTimeToLeave{1};
  // Either end gives up on a connection whose bytes have not moved for this long.
  static constexpr std::chrono::milliseconds kLongestStall = std::chrono::seconds(30);

  enum class Ticket : std::uint64_t {};
  // Takes a non-blocking connection, on the gate's thread.
  using Taker = std::function<void(Descriptor)>;

  static absl::StatusOr<std::unique_ptr<Gate>> Open(const std::string& address, Taker take);
  ~Gate();  // Ends every connection.

  std::uint16_t port() const { return port_; }

  // Lets the connection from `remote` stay. This works once for each connection.
  std::optional<Ticket> Keep(const Remote& remote);
  void Dismiss(Ticket ticket);  // Ends the connection after kTimeToLeave.

 private:
  struct Connection {
    Descriptor socket;  // A duplicate, so its number is ours until we close it.
    Remote remote;
    bool was_kept = false;
    Clock::time_point ends_at;       // kNever unless it is a guest.
    Clock::time_point gives_way_at;  // From then on, it may be ended to make room.
  };

  Gate(Descriptor socket, Descriptor bell, Taker take);
  void Run(const std::stop_token& stop);
  void Accept();
  void Ring();

  // These need the mutex.
  void EndIf(const std::function<bool(const Connection&)>& condition);
  const Connection* GuestInTheWay() const;  // Null while there is room.

  const Descriptor socket_;
  const Descriptor bell_;
  const Taker take_;
  std::uint16_t port_ = 0;
  Clock::time_point resume_at_;  // After a lack of descriptors.
  std::mutex mutex_;
  std::map<Ticket, Connection> connections_;  // Only the gate's thread adds and removes.
  std::uint64_t last_ticket_ = 0;
  std::jthread thread_;
};

}  // namespace mapperd
