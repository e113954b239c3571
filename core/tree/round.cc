#include "core/tree/round.h"

namespace mapperd {

namespace {

bool IsAboutPort(const Member& member) {
  return member.objection && member.objection->port != Guid{};
}

}  // namespace

void Round::Receive(std::span<const Member> members) {
  const auto has_staged = [&](const Member& member) {
    return HasAnswered(member) && (!member.objection || IsAboutPort(member));
  };
  all_live_have_answered_ = !members.empty();
  for (const Member& member : members) {
    Member& known = asked_[member.id];
    // An acknowledgement is final. A failure to stage is not: it may date from an earlier round for
    // the same file set, and the node may yet succeed.
    if (has_staged(known) || (HasAnswered(known) && !HasAnswered(member))) continue;
    known = member;
    all_live_have_answered_ &= HasAnswered(member);
    acknowledged_ += has_staged(member);
    is_disputed_ |= has_staged(member) && IsAboutPort(member);
  }
}

Round::Result Round::Evaluate(Instant now, absl::FunctionRef<bool()> is_repair) const {
  const bool has_majority = 2 * acknowledged_ > asked_.size();
  if (is_disputed_ && !has_probed_ && !is_repair()) return Result::kObjected;
  if (all_live_have_answered_ && has_majority) return Result::kAgreed;
  if (now >= start_ + kRepairWait && is_repair()) return Result::kAgreed;
  if (now < start_ + kWait) return Result::kOpen;
  if (has_majority) return Result::kAgreed;
  return now < start_ + kWaitForMajority ? Result::kOpen : Result::kFailed;
}

Instant Round::NextEvaluation(Instant now) const {
  if (now < start_ + kRepairWait) return start_ + kRepairWait;
  return start_ + (now < start_ + kWait ? kWait : kWaitForMajority);
}

}  // namespace mapperd
