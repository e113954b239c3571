// The coordinator's count of the answers to one proposal.
#pragma once

#include <map>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/tree/messages.h"

namespace mapperd {

class Round {
 public:
  static constexpr std::chrono::milliseconds kRepairWait{50};
  static constexpr std::chrono::seconds kWait{2};
  // A stopped relay may hide most of the cluster, and the tree mends only after kWait.
  static constexpr std::chrono::seconds kWaitForMajority{5};

  enum class Result {
    kOpen,
    kAgreed,
    kObjected,  // Probe the ports in question, and propose again.
    kFailed,    // No majority.
  };

  // With `has_probed`, an objection about a port has been looked into, and no longer stops a round.
  Round(ShortDigest proposal, Instant start, bool has_probed)
      : proposal_(proposal), start_(start), has_probed_(has_probed) {}

  // Takes in all who are live now. One that goes without an answer stays among the asked.
  void Hear(std::span<const Member> members);

  // `is_repair` says that routes change and no working one moves. That is costly to find out, so it
  // is asked only if it matters.
  Result Judge(Instant now, absl::FunctionRef<bool()> is_repair) const;
  Instant NextJudgement(Instant now) const;  // If nothing more is heard.

  // Each node that was asked, as it was when it answered, or else when it was last heard of.
  const std::map<MemberId, Member>& asked() const { return asked_; }
  bool HasAnswered(const Member& member) const { return member.answered == proposal_; }
  // Those that have staged it, whatever they think of their ports.
  std::size_t acknowledged() const { return acknowledged_; }

 private:
  const ShortDigest proposal_;
  const Instant start_;
  const bool has_probed_;
  std::map<MemberId, Member> asked_;
  std::size_t acknowledged_ = 0;
  bool is_disputed_ = false;
  bool all_live_have_answered_ = false;
};

}  // namespace mapperd
