// Connections between simulated hosts. A connection delivers in order, stalls, or breaks.
#pragma once

#include <array>
#include <deque>
#include <list>
#include <set>

#include "tests/unit/simulation/stage.h"

namespace mapperd::test {

class Network {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnAccepted(ConnectionId connection, int dialer) = 0;
    virtual void OnMessage(ConnectionId connection, Message message) = 0;
    virtual void OnClosed(ConnectionId connection) = 0;
  };
  struct Host {
    Listener* listener = nullptr;  // Null while no daemon runs.
    bool is_paused = false;
    bool is_powered_off = false;  // Powered off, so it does not even refuse connections.
    bool is_firewalled = false;
    int side = 0;  // Of a partition.
    std::vector<ConnectionId> links;
  };
  struct Traffic {
    std::uint64_t dials = 0;
    std::uint64_t messages = 0;
    std::uint64_t reported_members = 0;  // Members in subtree reports.
    std::uint64_t intros = 0;
    std::uint64_t full_patches = 0;        // File sets sent in full.
    std::uint64_t busiest_connection = 0;  // Its messages in both directions.
  };

  Network(Stage& stage, int hosts) : stage_(stage), hosts_(hosts) {}

  Host& host(int index) { return hosts_[index]; }
  int PeerOf(ConnectionId connection) { return EndOf(Other(connection)).host; }
  bool Reaches(int from, int to) const {
    return hosts_[from].side == hosts_[to].side && !blocked_.contains({from, to});
  }
  void set_latency(Duration limit) { latency_ = limit; }
  const Traffic& traffic() const { return traffic_; }
  void ResetTraffic();

  ConnectionId Dial(int from, int to);
  void Send(ConnectionId connection, Message message);
  void Close(ConnectionId connection);

  void Block(int from, int to) { blocked_.emplace(from, to); }
  void Unblock(int from, int to) { blocked_.erase({from, to}); }
  void Stall(ConnectionId connection, Duration time);
  // Loses the packets in flight, and all later packets.
  void Break(ConnectionId connection, bool tells_this_end, bool tells_other_end);
  void Retry();  // Call it when a pause or a partition ends.

 private:
  struct Packet {
    enum class Kind { kOpen, kMessage, kClose };
    Kind kind{};
    Instant arrives_at;
    Message message;
  };
  struct End {
    int host = 0;
    bool is_open = false;
    bool is_broken = false;
    Instant closed_at = tree::kNoTime;
    std::uint64_t sent = 0;
    std::list<Packet> inbox;  // Unless it is empty, a delivery is due or stalled.
  };

  static ConnectionId Other(ConnectionId connection) { return ConnectionId{Raw(connection) ^ 1}; }
  End& EndOf(ConnectionId connection) { return ends_[Raw(connection)]; }
  void Post(ConnectionId to, Packet::Kind kind, Message message = {});
  void Deliver(ConnectionId connection);
  void Accept(ConnectionId connection);
  void Shut(ConnectionId connection);

  Stage& stage_;
  std::vector<Host> hosts_;
  std::deque<End> ends_{2};  // No connection has the id 0.
  std::set<std::pair<int, int>> blocked_;
  std::vector<ConnectionId> stalled_;
  Duration latency_ = 500us;
  Traffic traffic_;
};

}  // namespace mapperd::test
