// The model of what lies between a program and ibsim's instant answers: the kernel's timeouts and
// retries, and each node's queue and agent. It reads no clock and does no I/O of its own.
//
// Events happen in the order of their times, however late Advance is called. So a busy machine
// delays answers, but makes no node drop a request and no request to a node time out.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/sim/model/control.h"
#include "tools/sim/model/node_agent.h"

namespace mapperd::test {

enum class ClientId : int {};  // One running program.

struct Delivery {
  ClientId client{};
  Packet packet;
};

class Model {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  class Environment {
   public:
    virtual ~Environment() = default;
    // Has ibsim route and execute `packet` as sent by `client`, and returns all that ibsim sends in
    // turn. A packet that it cannot deliver comes back with an outcome.
    virtual std::vector<Delivery> Execute(ClientId client, const Packet& packet) = 0;
    virtual void Deliver(ClientId client, const Packet& packet) = 0;  // To the program.
  };

  explicit Model(Environment& environment) : environment_(environment) {}

  // `now` must never decrease.
  void Send(ClientId client, Packet packet, Instant now);
  void Advance(Instant now);
  ControlReply Obey(const ControlRequest& request, Instant now);
  std::optional<Instant> NextEvent() const;

  void Receive(const Delivery& delivery);  // What ibsim sends by itself, such as a trap.
  void Detach(ClientId client);            // Its requests end with it.
  void NoteRecabling() { ++cabling_; }     // Any way may now lead elsewhere.

 private:
  using RequestId = std::uint64_t;
  using CountersByProgram = std::array<RequestCounters, Raw(Program::kAll) + 1>;

  // One try of a request, on its way or in a queue.
  struct Attempt {
    RequestId request = 0;
    ClientId client{};
    Program program{};
    Packet packet;
    int hops = 0;  // Of its directed route, so far.
    PortNum entry{};
  };
  struct ModelledNode {
    NodeAgent agent;
    std::deque<Attempt> queue;  // The first is being served.
    std::optional<std::multimap<Instant, ModelledNode*>::iterator> completion;
    Instant stalled_until;
    bool tables_are_to_be_erased = false;
    std::optional<ClientId> manager;  // The last to set a PortInfo.
    CountersByProgram counters{};
  };
  // Where a way leads.
  struct Location {
    ModelledNode* node = nullptr;
    PortNum entry{};
    std::uint32_t senders_lid = 0;
    std::uint64_t generation = 0;
  };
  // A request that awaits its answer.
  struct Outstanding {
    Attempt attempt;
    std::chrono::milliseconds timeout{};
    int retries = 0;
    bool is_retry = false;
    Instant deadline;
    ModelledNode* node = nullptr;  // The one that it counts for, if that is known.
  };
  struct Client {
    Program program = Program::kInstrument;
    std::optional<Location> subscribed_at;
    std::unordered_map<std::string, Location> ways;
  };
  using OutstandingMap = std::map<RequestId, Outstanding>;

  // In model.cc: the kernel, and packets between programs.
  void SendAsInstrument(ClientId client, const Packet& packet);
  void SendResponse(ClientId client, Packet packet);
  void SendToProgram(ClientId client, const Packet& packet);
  void Try(Outstanding& request, Instant now);
  void Expire(OutstandingMap::iterator request, Instant now);
  void Answer(const Attempt& attempt, const Packet& answer, ModelledNode& node);
  OutstandingMap::iterator Finish(OutstandingMap::iterator request);
  template <typename Change>
  void Count(ModelledNode* node, Program program, const Change& change);

  // In model.cc: queues and service.
  void Proceed(Attempt attempt, Instant now);
  void Enqueue(Attempt attempt, const Location& at, Instant now);
  void Schedule(ModelledNode& node, Instant now);
  void CompleteService(ModelledNode& node, Instant now);
  std::optional<Packet> Serve(const Attempt& attempt, ModelledNode& node);

  // In ways.cc: questions to ibsim.
  std::optional<Packet> Ask(ClientId client, const Packet& packet);
  // An answer with no data, if `request` can reach its node and the answer can come back.
  std::optional<Packet> BlankAnswer(ClientId client, const Packet& request, std::uint16_t status);
  // Where `packet` is after `hops` of its directed route, or at its LID. None if it is lost before.
  std::optional<Location> Locate(ClientId client, const Packet& packet, int hops);
  ModelledNode* LastKnownDestination(ClientId client, const Packet& packet);
  bool EraseTables(ClientId client, const Packet& along);  // False if a packet was lost.
  ModelledNode& NodeWith(Guid guid);

  Environment& environment_;
  std::mt19937 random_;
  NodeSettings defaults_;
  std::deque<ModelledNode> nodes_;
  std::unordered_map<Guid, ModelledNode*> nodes_by_guid_;  // By every GUID that a node has had.
  std::map<ClientId, Client> clients_;
  OutstandingMap outstanding_;
  RequestId next_request_ = 1;
  std::set<std::pair<Instant, RequestId>> deadlines_;
  std::multimap<Instant, ModelledNode*> completions_;
  CountersByProgram totals_{};
  // A Location holds while these stay the same. The second matters only for ways to a LID.
  std::uint64_t cabling_ = 1;
  std::uint64_t addressing_ = 0;
  bool transit_matters_ = false;
  bool traps_are_lost_ = false;
  bool reports_are_lost_ = false;
};

}  // namespace mapperd::test
