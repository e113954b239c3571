#include "mapperd/discovery/flow_control.h"

#include <algorithm>

namespace mapperd {
namespace {

// Two keep a node's agent busy: one is served while the other's answer travels. More would only
// lengthen the queue in which the subnet manager's requests wait.
constexpr int kMaxOnTimePerNode = 2;
// If every answer is slow, the probes may all be queuing at one switch on their way. Then mapperd
// keeps no more of them outstanding than OpenSM does by default.
constexpr int kCongestedWindow = 4;
// The limit of any timeout, unless ProbeOptions::timeout is longer. It is RespTimeValue 20.
constexpr Clock::duration kLongestTimeout = std::chrono::milliseconds(4300);
constexpr int kMaxBackoff = 8;
constexpr int kAnswersToForgetLoss = 64;

int QuartersOf(int window, int quarters) { return std::max(window * quarters / 4, 1); }

}  // namespace

const FlowControl::NodeState& FlowControl::NodeAt(PortId target) const {
  static const NodeState unknown{};
  const auto found = nodes_.find(target);
  return found == nodes_.end() ? unknown : found->second;
}

bool FlowControl::HasRoom(ProbePriority priority) const {
  if (all_.outstanding >= QuartersOf(window_, priority == ProbePriority::kRepair ? 4 : 3)) {
    return false;
  }
  if (shared_round_trip_ > min_overdue_time() && all_.on_time() >= kCongestedWindow) return false;
  // Only half of the slots that are not overdue are used. If all those probes are lost, the other
  // half is left to go round the fault.
  return 2 * all_.on_time() < window_ - all_.overdue;
}

bool FlowControl::MaySend(const Probe& probe, ProbePriority priority, Clock::time_point now) const {
  const NodeState& node = NodeAt(probe.target);
  const bool is_failing = node.backoff > 0;
  const bool may_use_reserve = priority == ProbePriority::kRepair && !is_failing;
  const int node_limit =
      is_failing ? kMaxOnTimePerNode : kMaxOutstandingPerNode - (may_use_reserve ? 0 : 1);
  // A repair waits for each round trip, so it may have one more under way at a node that is quick.
  const bool is_quick = node.round_trip < min_overdue_time() / 4;
  const int on_time_limit = kMaxOnTimePerNode + (may_use_reserve && is_quick ? 1 : 0);
  if (now < node.paused_until || node.on_time() >= on_time_limit ||
      node.outstanding >= node_limit) {
    return false;
  }
  if (!probe.is_speculative && !is_failing) return true;
  return speculative_.on_time() < std::max(window_ / 4, kMaxOnTimePerNode) &&
         speculative_.outstanding < QuartersOf(window_, may_use_reserve ? 3 : 2);
}

FlowControl::Slot FlowControl::Take(Probe probe, Clock::time_point now) {
  NodeState& node = nodes_[probe.target];
  probe.is_speculative |= node.backoff > 0;
  ++node.outstanding;
  ++all_.outstanding;
  speculative_.outstanding += probe.is_speculative;

  const Clock::duration overdue_after =
      std::max({min_overdue_time(), 2 * node.round_trip, 2 * shared_round_trip_});
  const Clock::duration measured = 4 * node.round_trip;
  const Clock::duration longest =
      std::max(timeout_, std::min(std::max(node.response_time, measured), kLongestTimeout));
  // A node that answers some probes and loses others has no long queue. Waiting the whole timeout
  // for each loss would only keep its slots idle.
  const bool is_lossy = probe.is_for_sma && node.lossy_for > 0;
  const Clock::duration first = is_lossy ? 4 * overdue_after : std::max(timeout_, measured);
  const Clock::duration timeout = std::min(first * (1 << node.backoff), longest);
  return {.probe = probe,
          .number = ++sent_,
          .sent = now,
          .overdue_at = now + std::min(overdue_after, timeout / 2),
          .timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout),
          .backoff = node.backoff};
}

void FlowControl::NoteOverdue(Slot& slot) {
  slot.is_overdue = true;
  ++nodes_[slot.probe.target].overdue;
  ++all_.overdue;
  speculative_.overdue += slot.probe.is_speculative;
}

FlowControl::NodeState& FlowControl::Release(const Slot& slot) {
  const auto subtract = [&](Counts& counts) {
    --counts.outstanding;
    counts.overdue -= slot.is_overdue;
  };
  NodeState& node = nodes_[slot.probe.target];
  subtract(node);
  subtract(all_);
  if (slot.probe.is_speculative) subtract(speculative_);
  return node;
}

void FlowControl::NoteAnswer(const Slot& slot, std::optional<Clock::duration> round_trip) {
  NodeState& node = Release(slot);
  node.pause /= 2;
  if (!slot.probe.is_for_sma) return;
  node.backoff = 0;
  node.last_answered = std::max(node.last_answered, slot.number);
  node.lossy_for = std::max(node.lossy_for - 1, 0);
  if (round_trip) Measure(node, *round_trip);
  // A target other than port 0 stood for an unknown node, which now has a target of its own.
  if (slot.probe.target.port != PortNum{0} && node.outstanding == 0) {
    nodes_.erase(slot.probe.target);
  }
}

void FlowControl::Measure(NodeState& node, Clock::duration round_trip) {
  node.round_trip = std::max(round_trip, (3 * node.round_trip + round_trip) / 4);
  shared_round_trip_ = std::min(round_trip, (3 * shared_round_trip_ + round_trip) / 4);
  quickest_round_trip_ = std::min(
      round_trip, quickest_round_trip_ + quickest_round_trip_ / 100 + std::chrono::microseconds(1));
}

void FlowControl::NoteBusy(const Slot& slot, Clock::time_point now) {
  NodeState& node = Release(slot);
  if (now < node.paused_until) return;  // Probes that were sent together count once.
  node.pause = std::clamp(2 * node.pause, min_overdue_time() / 4, timeout_);
  node.paused_until = now + node.pause;
}

void FlowControl::NoteTimeout(const Slot& slot) {
  NodeState& node = Release(slot);
  if (!slot.probe.is_for_sma) return;
  // A node serves probes in order. If it has answered a later one, then this one was lost.
  if (node.last_answered > slot.number) {
    node.lossy_for = kAnswersToForgetLoss;
  } else {
    node.backoff = std::max(node.backoff, std::min(slot.backoff + 1, kMaxBackoff));
  }
}

void FlowControl::SetResponseTime(PortId target, Clock::duration time) {
  nodes_[target].response_time = time;
}

bool FlowControl::IsSlow(PortId target) const {
  return NodeAt(target).round_trip > std::max(min_overdue_time(), 8 * quickest_round_trip_);
}

}  // namespace mapperd
