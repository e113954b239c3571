// Links between simulated hosts. One delivers in order, stalls, or breaks.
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
    virtual void OnAccepted(ConnectionId link, int dialer) = 0;
    virtual void OnMessage(ConnectionId link, Message message) = 0;
    virtual void OnClosed(ConnectionId link) = 0;
  };
  struct Host {
    Listener* listener = nullptr;  // Null while no daemon runs.
    bool is_paused = false;
    bool is_dark = false;  // Powered off, so that it does not even refuse.
    bool is_firewalled = false;
    int side = 0;  // Of a partition.
    std::vector<ConnectionId> links;
  };
  struct Traffic {
    std::uint64_t dials = 0;
    std::uint64_t messages = 0;
    std::uint64_t rolled = 0;  // Members named in rolls.
    std::uint64_t intros = 0;
    std::uint64_t wholes = 0;        // Editions sent whole.
    std::uint64_t busiest_link = 0;  // Its messages, both ways.
  };

  Network(Stage& stage, int hosts) : stage_(stage), hosts_(hosts) {}

  Host& host(int index) { return hosts_[index]; }
  int PeerOf(ConnectionId link) { return EndOf(Other(link)).host; }
  bool Reaches(int from, int to) const {
    return hosts_[from].side == hosts_[to].side && !blocked_.contains({from, to});
  }
  void set_latency(Duration most) { latency_ = most; }
  const Traffic& traffic() const { return traffic_; }
  void ResetTraffic();

  ConnectionId Dial(int from, int to);
  void Send(ConnectionId link, Message message);
  void Close(ConnectionId link);

  void Block(int from, int to) { blocked_.emplace(from, to); }
  void Unblock(int from, int to) { blocked_.erase({from, to}); }
  void Stall(ConnectionId link, Duration time);
  // Loses what is on its way, and all that follows.
  void Break(ConnectionId link, bool tells_this_end, bool tells_other_end);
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
    std::list<Packet> inbox;  // While it has any, a delivery is due or the link is in `stalled_`.
  };

  static ConnectionId Other(ConnectionId link) { return ConnectionId{Raw(link) ^ 1}; }
  End& EndOf(ConnectionId link) { return ends_[Raw(link)]; }
  void Post(ConnectionId to, Packet::Kind kind, Message message = {});
  void Deliver(ConnectionId link);
  void Accept(ConnectionId link);
  void Shut(ConnectionId link);

  Stage& stage_;
  std::vector<Host> hosts_;
  std::deque<End> ends_{2};  // No link is zero.
  std::set<std::pair<int, int>> blocked_;
  std::vector<ConnectionId> stalled_;
  Duration latency_ = 500us;
  Traffic traffic_;
};

}  // namespace mapperd::test
