#include "mapperd/agent/run_round.h"

#include "common/base/clock.h"
#include "core/tree/round.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kMostNamed = 8;
constexpr std::chrono::milliseconds kLookForFaults{5};

void Record(const Round& round, absl::FunctionRef<std::string(MemberId)> name_of,
            EpochRecord& record, std::set<Guid>& disputed) {
  record.asked = round.asked().size();
  record.acknowledged = round.acknowledged();
  for (const auto& [id, member] : round.asked()) {
    if (!round.HasAnswered(member)) {
      if (record.silent.size() < kMostNamed) record.silent.push_back(name_of(id));
    } else if (member.objection) {
      if (member.objection->port != Guid{}) disputed.insert(member.objection->port);
      if (record.objections.size() == kMostNamed) continue;
      record.objections.push_back(name_of(id) + ": " + member.objection->reason);
    }
  }
  std::ranges::sort(record.silent);
  std::ranges::sort(record.objections);
}

}  // namespace

absl::Status AwaitRound(const Membership& roster, const std::atomic<ShortDigest>& proposal,
                        Instant since, const Quorum::RoundRequest& request, EpochRecord& record,
                        std::set<Guid>& disputed) {
  using Result = Round::Result;
  const Instant start = Clock::now();
  ShortDigest tag{~std::uint64_t{0}};  // Nobody has answered that.
  std::optional<Round> round(std::in_place, tag, start, request.has_probed);
  Result result = Result::kOpen;
  Membership::Members members;
  std::map<MemberId, MemberId> holders;
  for (Instant now = start; result == Result::kOpen;) {
    const bool can_yield = now >= start + Round::kRepairWait;
    if (can_yield && request.is_interrupted()) {
      // Faults in close succession must not keep a change out for longer than a silent node could.
      if (now < since + Round::kWait) return absl::CancelledError();
      result = round->Judge(start + Round::kWait, request.is_repair);
      if (result != Result::kAgreed) return absl::CancelledError();
      break;
    }
    const Instant until = can_yield ? now + kLookForFaults : round->NextJudgement(now);
    const Membership::Members known = std::exchange(members, roster.WaitForChange(members, until));
    const ShortDigest offered = proposal;
    const bool is_offered_now = offered != ShortDigest{} && offered != tag;
    if (is_offered_now) round.emplace(tag = offered, start, request.has_probed);
    if (is_offered_now || members != known) {
      round->Hear(roster.Voters(request.next->fabric, tag, holders));
    }
    now = Clock::now();
    result = round->Judge(now, request.is_repair);
  }
  Record(*round, [&](MemberId seat) { return roster.NameOf(holders[seat]); }, record, disputed);
  if (result == Result::kAgreed) return absl::OkStatus();
  // With nobody to ask, this node has lost the lead.
  if (result == Result::kObjected || record.asked == 0) return absl::CancelledError();
  return absl::UnavailableError(fmt::format(
      "only {} of {} nodes acknowledged the next map, and all but a repair needs a majority: see "
      "`mapctl nodes`",
      record.acknowledged, record.asked));
}

}  // namespace mapperd
