#include "core/tree/round.h"

namespace mapperd {

namespace {

bool IsAboutPort(const Member& member) {
  return member.objection && member.objection->port != Guid{};
}

}  // namespace

void Round::Receive(std::span<const Member> members, Instant now) {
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
  if (HasMajority())
    repair_agreed_at_ = std::min(repair_agreed_at_, now + kRepairWaitAfterMajority);
}

Round::Result Round::Evaluate(Instant now, absl::FunctionRef<bool()> is_repair) const {
  if (is_disputed_ && !has_probed_ && !is_repair()) return Result::kObjected;
  if (all_live_have_answered_ && HasMajority()) return Result::kAgreed;
  if (now >= repair_agreed_at_ && is_repair()) return Result::kAgreed;
  if (now < start_ + kWait) return Result::kOpen;
  if (HasMajority()) return Result::kAgreed;
  return now < start_ + kWaitForMajority ? Result::kOpen : Result::kFailed;
}

Instant Round::NextEvaluation(Instant now) const {
  if (now < repair_agreed_at_) return repair_agreed_at_;
  if (now < start_ + kRepairWait) return start_ + kRepairWait;
  return start_ + (now < start_ + kWait ? kWait : kWaitForMajority);
}

}  // namespace mapperd
