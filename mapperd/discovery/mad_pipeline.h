// Sends MADs with a window of outstanding requests, and retries those that are overdue.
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
#include "mapperd/discovery/smp.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

// How hard a request is tried. An attempt is overdue after a sixteenth of ProbeOptions::timeout.
enum class RetryPolicy : std::uint8_t {
  kOnceQuickly,  // One attempt, given up as soon as it is overdue.
  kOnce,         // One attempt, which may take the whole timeout.
  kNormal,       // One attempt, and ProbeOptions::retries more.
  kPersistent,   // Eight times kNormal's attempts. Use it if silence would remove a node.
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
  // Identifies the node that must answer. Requests with one `target` are limited to four at once.
  PortId target;
  Attribute attribute{};
  std::uint32_t modifier = 0;
  RetryPolicy retry = RetryPolicy::kNormal;
  int copies = 1;       // How many attempts to send in parallel at the start.
  bool urgent = false;  // Goes to the front of the queue.
  // For a NodeInfo request: a reply with any other node GUID counts as a miss.
  std::optional<Guid> expected;
  // Chooses the route as each attempt is sent. `misses` counts the attempts that have failed so
  // far. Returning nothing ends the request.
  std::function<std::optional<DirectedRoute>(int misses)> route;
  // Called once: with the first reply, or with null if none came or the node refused.
  std::function<void(const MadReply*)> done;
  // If set, this MAD is sent, and `attribute`, `modifier` and `route` are ignored.
  std::shared_ptr<const LidRoutedMad> lid_routed;
  std::function<void()> refused;  // If set, called before `done` when the node refuses.
};

class MadPipeline {
 public:
  // `on_unsolicited` is called from Run() or Drain() with each request that another port sends us.
  MadPipeline(MadTransport& transport, const ProbeOptions& options,
              std::function<void(const MadTransport::ReceivedMad&)> on_unsolicited)
      : transport_(transport), options_(options), on_unsolicited_(std::move(on_unsolicited)) {}

  std::uint64_t sent() const { return sent_; }

  // Queues a request. Its callbacks are called only from Run(), and may submit more requests.
  void Submit(MadRequest request);
  // Sends and receives until every request is done. After an error or an interruption (Cancelled),
  // the remaining requests are dropped and their callbacks are never called.
  absl::Status Run(const std::function<bool()>& interrupted);
  // Handles the MADs that have already arrived, without waiting. Call it between runs.
  absl::Status Drain();

 private:
  // A request and the state of its attempts.
  struct Transaction {
    MadRequest request;
    int unsent = 0;   // Attempts that may still be queued.
    int pending = 0;  // Attempts that are queued, or may yet be answered.
    int misses = 0;
    bool done = false;
    std::vector<std::uint32_t> ids;
  };
  using TransactionPtr = std::shared_ptr<Transaction>;
  // One MAD that has been sent.
  struct Attempt {
    TransactionPtr transaction;  // Null once no reply is expected.
    DirectedRoute route;
    Clock::time_point sent;
    bool in_window = true;
  };
  struct TargetQueue {
    int in_window = 0;
    std::list<TransactionPtr> parked;  // Waiting for `in_window` to fall below the limit.
  };

  Clock::duration overdue_after() const { return Clock::duration(options_.timeout) / 16; }
  void Enqueue(const TransactionPtr& transaction);
  absl::Status FillWindow();
  absl::Status SendAttempt(const TransactionPtr& transaction);
  absl::Status AwaitEvent();
  void Handle(const MadTransport::ReceivedMad& received);
  void Expire();
  Attempt* FindAttempt(std::uint32_t id);
  void Unpark(PortId target);
  void LeaveWindow(Attempt& attempt);
  void Retry(Attempt& attempt);
  void Abandon(Attempt& attempt);
  void Finish(const TransactionPtr& transaction, const MadReply* reply);

  MadTransport& transport_;
  ProbeOptions options_;
  std::function<void(const MadTransport::ReceivedMad&)> on_unsolicited_;
  std::deque<TransactionPtr> queue_;
  absl::flat_hash_map<PortId, TargetQueue> targets_;
  std::deque<Attempt> attempts_;  // Oldest first, with consecutive ids that end at `sent_`.
  std::uint64_t sent_ = 0;
  int in_window_ = 0;
  std::size_t open_transactions_ = 0;
};

}  // namespace mapperd
