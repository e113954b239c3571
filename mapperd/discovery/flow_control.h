// Decides how many probes may be outstanding, and how long each may take. Pure: the time is passed
// in.
//
// Management packets have no flow control of their own. A node serves them one at a time, and drops
// what it cannot queue, the subnet manager's included. So a probe holds a slot from when it is sent
// until it is answered or has timed out, and slots are limited for each node and in all.
//
// A probe is *overdue* when it has taken much longer than its node usually does. It keeps its slot,
// since it may still be in the node's queue. Part of each limit is kept for that case, so that the
// probe can be tried by another route at once, and so that lost probes do not hold up the others.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "common/base/clock.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

// Background work leaves some slots free, so that its lost probes never delay a repair.
enum class ProbePriority : std::uint8_t { kBackground, kRepair };

class FlowControl {
 public:
  static constexpr int kMaxOutstandingPerNode = 4;

  struct Probe {
    PortId target;  // Stands for the node that must answer.
    // A retry, or a probe on an unverified route. Such probes are likelier to be lost.
    bool is_speculative = false;
    // The node's subnet management agent answers. Other agents, such as an SM, have their own pace,
    // so their answers say nothing about the node's.
    bool is_for_sma = true;
  };
  struct Slot {
    Probe probe;
    std::uint64_t number = 0;  // Slots are numbered from 1, in the order in which they are taken.
    Clock::time_point sent;
    Clock::time_point overdue_at;
    std::chrono::milliseconds timeout{};
    int backoff = 0;  // The node's, when the slot was taken.
    bool is_overdue = false;
  };

  explicit FlowControl(const ProbeOptions& options)
      : window_(options.window), timeout_(options.timeout) {}

  std::uint64_t sent() const { return sent_; }
  int overdue() const { return all_.overdue; }
  // No probe is overdue sooner than this.
  Clock::duration min_overdue_time() const { return timeout_ / 16; }

  // Whether the limits over all nodes allow a probe, and then whether they allow this one.
  bool HasRoom(ProbePriority priority) const;
  bool MaySend(const Probe& probe, ProbePriority priority, Clock::time_point now) const;
  Slot Take(Probe probe, Clock::time_point now);
  void NoteOverdue(Slot& slot);

  // Each slot ends with one of these three calls. `round_trip` is empty if it is not known.
  void NoteAnswer(const Slot& slot, std::optional<Clock::duration> round_trip);
  void NoteBusy(const Slot& slot, Clock::time_point now);
  void NoteTimeout(const Slot& slot);

  // Records the longest time that the node says it needs for an answer.
  void SetResponseTime(PortId target, Clock::duration time);

  // Whether a probe of the node has timed out, and none has been answered since.
  bool IsFailing(PortId target) const { return NodeAt(target).backoff > 0; }
  bool HasOverdue(PortId target) const { return NodeAt(target).overdue > 0; }
  bool IsSlow(PortId target) const;  // Much slower than the other nodes.
  // The end of the pause that follows a BUSY answer.
  Clock::time_point PausedUntil(PortId target) const { return NodeAt(target).paused_until; }

 private:
  struct Counts {
    int outstanding = 0;
    int overdue = 0;  // Of those outstanding.

    int on_time() const { return outstanding - overdue; }
  };
  struct NodeState : Counts {
    Clock::duration round_trip{};  // Rises at once and falls slowly. Zero until it is measured.
    Clock::duration response_time{};
    int backoff = 0;                  // How often the timeout has been doubled.
    std::uint64_t last_answered = 0;  // The number of the latest slot that was answered.
    int lossy_for = 0;                // The node counts as lossy for this many more answers.
    Clock::duration pause{};
    Clock::time_point paused_until;
  };

  const NodeState& NodeAt(PortId target) const;
  NodeState& Release(const Slot& slot);
  void Measure(NodeState& node, Clock::duration round_trip);

  int window_;
  Clock::duration timeout_;
  std::uint64_t sent_ = 0;
  Counts all_;
  Counts speculative_;
  absl::flat_hash_map<PortId, NodeState> nodes_;
  // Both fall at once to a quicker answer from any node. The first rises within a few slow answers,
  // and so shows a delay that all probes share. The second rises only within hundreds.
  Clock::duration shared_round_trip_{};
  Clock::duration quickest_round_trip_ = min_overdue_time();
};

}  // namespace mapperd
