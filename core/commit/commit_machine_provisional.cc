// The part of CommitMachine that repairs broken routes while no map can be committed.

#include "core/commit/commit_machine.h"
#include "core/commit/safe_multicast.h"
#include "core/util/check.h"
#include "core/verify/disturbance.h"

namespace mapperd::commit {

Instant CommitMachine::MayRepairFrom() const {
  if (!maps_.has_local_master()) return tree::kNoTime;
  return HasLoaded() ? local_master_since_ : local_master_since_ + kLeaseGrace;
}

void CommitMachine::On(const ProvisionalDrafted& event) {
  MAPPERD_CHECK(now_.steady >= provisional_draft_due());
  needs_provisional_draft_ = false;
  if (!event.map) return;
  const Map& next = *event.map;
  if (!NeedsRepair(next)) return;
  if (!CheckSafe(next, CheckMap(verifier_, next)).ok()) return;
  if (!maps_.MovesWorkingRoutes(next)) return InstallProvisional(next, event.cause);
  Emit(ShowProblem{ProblemKind::kRepairBlocked,
                   absl::UnavailableError("a repair has to move working routes to stay free of "
                                          "deadlock, and so waits until a map can be committed")});
}

// Whether the switches need `next` before it can be committed.
bool CommitMachine::NeedsRepair(const Map& next) {
  const Map& base = *maps_.repair_base();
  if (!maps_.snapshot()) {
    return next.routing.routes != base.routing.routes ||
           (maps_.is_provisional() && next.fabric != base.fabric);
  }
  // Safe LFTs that reach every port are left alone: they may be part of the way to a later epoch.
  const Routes lfts = Align(maps_.snapshot()->routes, next.fabric);
  maps_.snapshot()->differs_from_base =
      Compare(base.fabric, base.routing.routes, next.fabric, lfts).moved > 0;
  const Report report = verifier_.Check(next.fabric, lfts);
  return report.hosts.unreachable + report.others.unreachable > 0 ||
         (!report.credit_loop.empty() && next.routing.fit != Routing::Fit::kInherited);
}

void CommitMachine::InstallProvisional(const Map& next, const std::string& cause) {
  if (proposal_) proposal_->is_overtaken = true;
  if (unresolved_) unresolved_->is_overtaken = true;
  is_in_sync_ = false;
  maps_.SetProvisional(next);
  if (maps_.snapshot()) maps_.MarkReconciled(maps_.snapshot()->id);
  Emit(maps_.InstallBase());
  Emit(ShowProblem{ProblemKind::kRepairBlocked});
  Emit(LogLine{"provisional routes: " + (cause.empty() ? "the fabric is unchanged" : cause)});
}

}  // namespace mapperd::commit
