// Sends MADs within the limits of FlowControl, and retries those that are overdue.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/base/clock.h"
#include "mapperd/discovery/flow_control.h"
#include "mapperd/discovery/smp.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

// How hard a request is tried. An attempt that is answered with BUSY does not count.
enum class RetryPolicy : std::uint8_t {
  // One attempt, given up as soon as it is overdue. It does not wait for the slots of lost probes.
  kOnceQuickly,
  kOnce,    // One attempt, which may take the whole timeout.
  kNormal,  // One attempt, and ProbeOptions::retries more.
  // Eight times kNormal's attempts, but given up after twelve times ProbeOptions::timeout.
  kPersistent,
};

enum class Urgency : std::uint8_t {
  kNormal,
  kHigh,  // Goes before the requests that are already waiting.
  // Checks a route. Goes before every request for its own node, but after urgent ones for others.
  kRouteCheck,
};

struct MadReply {
  Payload payload;
  DirectedRoute route;  // The route of the attempt that was answered.
};

// An encoded GMP and its destination. The transaction ID is filled in when it is sent.
struct LidRoutedMad {
  Datagram datagram{};
  MadAddress to;
};

struct MadRequest {
  // The node that must answer, with port 0. If that node is unknown, the port that leads to it.
  PortId target;
  Attribute attribute{};
  std::uint32_t modifier = 0;
  RetryPolicy retry = RetryPolicy::kNormal;
  int copies = 1;  // How many attempts to send in parallel.
  Urgency urgency = Urgency::kNormal;
  // For a NodeInfo request: a reply with any other node GUID counts as a miss.
  std::optional<Guid> expected;
  // If set, asked before each attempt, and while attempts are overdue. False ends the request.
  std::function<bool()> needed;
  // Chooses the route as each attempt is sent. Returning nothing ends the request.
  std::function<std::optional<DirectedRoute>()> route;
  // If set, called when an attempt is overdue or lost, with the number of such attempts so far.
  std::function<void(int misses)> missed;
  // Called once: with the first reply, or with null if none came or the node refused.
  std::function<void(const MadReply*)> done;
  // If set, this MAD is sent, and `attribute`, `modifier` and `route` are ignored.
  std::shared_ptr<const LidRoutedMad> lid_routed;
  // If set, called before `done` when the node refuses or redirects the request.
  std::function<void(const MadResponse&)> refused;
};

// The target for a port's subnet manager or administrator, which has a queue of its own. No node
// has this port number.
inline PortId ManagerTarget(Guid port) { return {port, PortNum{255}}; }

struct RunOptions {
  ProbePriority priority = ProbePriority::kBackground;
  std::function<bool()> interrupted;  // If set, asked between probes.
  // If set, asked only while every request is waiting for a node that is overdue, slow or busy.
  std::function<bool()> stops_waiting;
};

class MadPipeline {
 public:
  struct Hooks {
    std::function<std::uint64_t(const DirectedRoute&)> m_key_for;
    // Called for each SMP that is answered, overdue or lost, even after its request has ended.
    std::function<void(const DirectedRoute&, bool is_answered)> on_outcome;
  };
  // `transport` must return only replies and timeouts, as ReportResponder does.
  MadPipeline(MadTransport& transport, const ProbeOptions& options, Hooks hooks)
      : transport_(transport), options_(options), hooks_(std::move(hooks)), flow_(options) {}

  std::uint64_t sent() const { return flow_.sent(); }
  std::uint64_t timeouts() const { return timeouts_; }
  int overdue() const { return flow_.overdue(); }
  Clock::time_point Now() const { return transport_.Now(); }
  // Whether a probe of the node has timed out, and none has been answered since.
  bool IsFailing(Guid node) const { return flow_.IsFailing({node, PortNum{0}}); }

  // Queues a request. Its callbacks are called only from Run(), and may submit more requests.
  void Submit(MadRequest request);
  // Sends and receives until every request is done. Probes that are no longer needed may still be
  // outstanding then, and count against the limits of later runs.
  //
  // Returns DeadlineExceeded if `stops_waiting` says so. The requests then remain, for the next
  // Run() or for Abandon(). After an interruption (Cancelled) or an error, they are abandoned.
  absl::Status Run(const RunOptions& options = {});
  // Drops every request. Their callbacks are never called.
  void Abandon();

 private:
  // A request and the state of its attempts.
  struct Transaction {
    MadRequest request;
    int unsent = 0;  // Attempts that may still be queued.
    int queued = 0;
    int outstanding = 0;
    int overdue = 0;  // Of those outstanding.
    int misses = 0;
    Clock::time_point patience_ends = kNever;  // For kPersistent, and for a node that stays BUSY.
    bool done = false;
  };
  using TransactionPtr = std::shared_ptr<Transaction>;
  // One MAD that has been sent, and is neither answered nor timed out.
  struct Attempt {
    TransactionPtr transaction;
    DirectedRoute route;
    FlowControl::Slot slot;
  };
  // The attempts that wait for one node, in the order in which they will be sent.
  struct TargetQueue {
    PortId target;
    std::deque<TransactionPtr> waiting;
  };

  static FlowControl::Probe ProbeFor(const Transaction& transaction);
  absl::Status Step(const RunOptions& options);
  void QueueAttempts(const TransactionPtr& transaction);
  std::deque<TransactionPtr>& QueueOf(PortId target, bool goes_first);
  TransactionPtr TakeNext(ProbePriority priority);
  absl::Status SendAttempt(const TransactionPtr& transaction);
  void Handle(const MadTransport::ReceivedMad& received);
  void HandleAnswer(Attempt attempt, const MadResponse& response);
  void HandleTimeout(const Attempt& attempt);
  bool Expire();
  Attempt Remove(std::vector<Attempt>::iterator attempt);
  void NoteOutcome(const Attempt& attempt, bool is_answered);
  void CountMiss(const TransactionPtr& transaction);
  bool IsWaitingOnlyForLaggards() const;
  bool IsHopeless(const Transaction& transaction) const;
  bool EndNeedlessRequests();
  Clock::time_point NextEvent() const;
  void Finish(const TransactionPtr& transaction, const MadReply* reply);

  MadTransport& transport_;
  ProbeOptions options_;
  Hooks hooks_;
  FlowControl flow_;
  // Urgent attempts, and those whose nodes had no free slot when their turn in `queue_` came.
  std::list<TargetQueue> target_queues_;
  absl::flat_hash_map<PortId, std::list<TargetQueue>::iterator> target_queue_index_;
  std::deque<TransactionPtr> queue_;
  std::vector<Attempt> attempts_;  // At most ProbeOptions::window.
  std::size_t open_transactions_ = 0;
  std::uint64_t sent_before_run_ = 0;
  std::uint64_t timeouts_ = 0;
};

}  // namespace mapperd
