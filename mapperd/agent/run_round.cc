#include "mapperd/agent/run_round.h"

#include "common/base/clock.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxNamed = 8;  // Silent nodes, and objections, in a record.
constexpr std::chrono::milliseconds kFaultPollInterval{5};

void Record(const Round& round, absl::FunctionRef<std::string(MemberId)> name_of,
            EpochRecord& record, std::set<Guid>& disputed) {
  record.asked = round.asked().size();
  record.acknowledged = round.acknowledged();
  for (const auto& [id, member] : round.asked()) {
    if (!round.HasAnswered(member)) {
      if (record.silent.size() < kMaxNamed) record.silent.push_back(name_of(id));
    } else if (member.objection) {
      if (member.objection->port != Guid{}) disputed.insert(member.objection->port);
      if (record.objections.size() == kMaxNamed) continue;
      record.objections.push_back(name_of(id) + ": " + member.objection->reason);
    }
  }
  std::ranges::sort(record.silent);
  std::ranges::sort(record.objections);
}

}  // namespace

Round::Result AwaitRound(const Membership& membership, const std::atomic<ShortDigest>& proposal,
                         Instant since, const RoundRequest& request, EpochRecord& record,
                         std::set<Guid>& disputed) {
  using Result = Round::Result;
  const Instant start = Clock::now();
  ShortDigest digest{~std::uint64_t{0}};  // No node has answered this placeholder.
  std::optional<Round> round(std::in_place, digest, start, request.has_probed);
  Result result = Result::kOpen;
  Membership::Members members;
  std::map<MemberId, MemberId> holders;
  for (Instant now = start; result == Result::kOpen;) {
    const bool can_yield = now >= start + Round::kRepairWait;
    if (can_yield && request.is_interrupted()) {
      // A series of faults must not delay a change for longer than a silent node could.
      if (now < since + Round::kWait) return Result::kOpen;
      result = round->Evaluate(start + Round::kWait, request.is_repair);
      if (result != Result::kAgreed) return Result::kOpen;
      break;
    }
    const Instant until = can_yield ? now + kFaultPollInterval : round->NextEvaluation(now);
    const Membership::Members known =
        std::exchange(members, membership.WaitForChange(members, until));
    const ShortDigest proposed = proposal;
    const bool is_proposed_now = proposed != ShortDigest{} && proposed != digest;
    if (is_proposed_now) round.emplace(digest = proposed, start, request.has_probed);
    if (is_proposed_now || members != known) {
      round->Receive(membership.Voters(request.next->fabric, digest, holders));
    }
    now = Clock::now();
    result = round->Evaluate(now, request.is_repair);
  }
  Record(
      *round, [&](MemberId voter) { return membership.NameOf(holders[voter]); }, record, disputed);
  // If there was nobody to ask, this node has lost the lead.
  return result == Result::kFailed && record.asked == 0 ? Result::kOpen : result;
}

}  // namespace mapperd
