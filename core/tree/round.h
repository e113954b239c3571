// Counts the nodes' answers to one proposal, and decides when the coordinator may commit it. Pure.
#pragma once

#include <map>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/tree/messages.h"

namespace mapperd {

class Round {
 public:
  // A repair is agreed after this long, whoever has answered.
  static constexpr std::chrono::milliseconds kRepairWait{50};
  // It is agreed sooner once a majority has answered, and the others have had this much longer.
  static constexpr std::chrono::milliseconds kRepairWaitAfterMajority{5};
  // Any other change waits this long for every live node, and then needs a majority.
  static constexpr std::chrono::seconds kWait{2};
  // A stopped node may hide most of the cluster below it, and its children find a new parent only
  // after kWait. A round without a majority therefore stays open this long.
  static constexpr std::chrono::seconds kWaitForMajority{5};

  enum class Result {
    kOpen,
    kAgreed,
    kObjected,  // Probe the ports in question, and propose again.
    kFailed,    // No majority.
  };

  // `has_probed` says that the ports in the last round's objections have been probed again. An
  // objection about a port then no longer stops the round.
  Round(ShortDigest proposal, Instant start, bool has_probed)
      : proposal_(proposal), start_(start), has_probed_(has_probed) {}

  // Takes the nodes that are live now. A node that leaves without answering still counts as asked.
  void Receive(std::span<const Member> members, Instant now);

  // `is_repair` returns true if the proposal changes routes but moves no working route. That is
  // costly to compute, so it is called only when the result depends on it.
  Result Evaluate(Instant now, absl::FunctionRef<bool()> is_repair) const;
  // When the result can next change, if no more answers arrive.
  Instant NextEvaluation(Instant now) const;

  // Each node that was asked, with its answer, or else with its latest report.
  const std::map<MemberId, Member>& asked() const { return asked_; }
  bool HasAnswered(const Member& member) const { return member.answered == proposal_; }
  // The nodes that have staged the proposal, including those that object about a port.
  std::size_t acknowledged() const { return acknowledged_; }

 private:
  bool HasMajority() const { return 2 * acknowledged_ > asked_.size(); }

  const ShortDigest proposal_;
  const Instant start_;
  const bool has_probed_;
  Instant repair_agreed_at_ = start_ + kRepairWait;
  std::map<MemberId, Member> asked_;
  std::size_t acknowledged_ = 0;
  bool is_disputed_ = false;
  bool all_live_have_answered_ = false;
};

}  // namespace mapperd
