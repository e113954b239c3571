#include "mapperd/agreement/round.h"

namespace mapperd {

void Round::Hear(std::span<const Member> members) {
  all_live_have_answered_ = !members.empty();
  for (const Member& member : members) {
    Member& known = asked_[member.id];
    if (HasAnswered(known)) continue;
    known = member;
    all_live_have_answered_ &= HasAnswered(member);
    if (!HasAnswered(member)) continue;
    const bool is_about_port = member.objection && member.objection->port != Guid{};
    acknowledged_ += !member.objection || is_about_port;
    is_disputed_ |= is_about_port;
  }
}

Round::Result Round::Judge(Instant now, absl::FunctionRef<bool()> is_repair) const {
  const bool has_majority = 2 * acknowledged_ > asked_.size();
  if (is_disputed_ && !has_probed_ && !is_repair()) return Result::kObjected;
  if (all_live_have_answered_ && has_majority) return Result::kAgreed;
  if (now >= start_ + kRepairWait && is_repair()) return Result::kAgreed;
  if (now < start_ + kWait) return Result::kOpen;
  return has_majority ? Result::kAgreed : Result::kFailed;
}

Instant Round::NextJudgement(Instant now) const {
  return now < start_ + kRepairWait ? start_ + kRepairWait : start_ + kWait;
}

}  // namespace mapperd
