#include "mapperd/opensm/logic/local_sweeps.h"

#include <algorithm>

#include "mapperd/opensm/logic/new_links.h"

namespace mapperd::opensm {
namespace {

// A full sweep follows a local one within this time. Hosts that return during that sweep have to
// wait for it, so the interval is long.
constexpr std::chrono::hours kAuditInterval{1};
constexpr int kMaxRestarts = 2;  // Of one full discovery, for hosts' changes.

}  // namespace

void LocalSweeps::Update(bool is_wanted) {
  is_allowed_ = subnet_.SuppressSweepsOnTraps(is_wanted);
  const bool needs_full_sweep = !is_allowed_ || (!is_sweeping() && subnet_.NeedsHeavySweep());
  if ((!queued_.empty() && needs_full_sweep) || subnet_.Now() >= audit_at_) StartFullSweep();
}

void LocalSweeps::StartFullSweep() {
  queued_.clear();
  audit_at_ = kNever;
  subnet_.StartSweep();
}

bool LocalSweeps::Add(Guid node) {
  if (!is_allowed_) return false;
  if (phase_ == Phase::kFullDiscovery && RestartDiscovery()) return true;
  queued_.insert(node);
  // If the full sweep ends early, no local one follows. A light sweep then finds the change.
  if (is_in_full_sweep()) subnet_.StartLightSweep();
  if (!is_sweeping() && subnet_.NeedsHeavySweep()) StartFullSweep();
  return true;
}

// A discovery during which a link fails may miss live nodes behind that link, and OpenSM would drop
// them. So it starts again after a trap, as it does without mapperd. Returns false once it has done
// so too often, as in a rolling reboot.
bool LocalSweeps::RestartDiscovery() {
  if (subnet_.IsSweepDue()) return true;
  if (restarts_ >= kMaxRestarts) return false;
  ++restarts_;
  StartFullSweep();
  return true;
}

// Restarts do not count if the daemon finds that a link between switches has failed.
void LocalSweeps::OnWave(std::shared_ptr<const SwitchPaths> paths) {
  const std::shared_ptr<const SwitchPaths> earlier = std::exchange(paths_, std::move(paths));
  const auto has_failed = [&](const SwitchLink& link) {
    return MapHas(*earlier, link) && !MapHas(*paths_, link);
  };
  if (phase_ != Phase::kFullDiscovery || std::ranges::none_of(links_at_start_, has_failed)) return;
  restarts_ = 0;
  if (!queued_.empty()) StartFullSweep();
}

bool LocalSweeps::IsDue() const {
  return is_allowed_ && !queued_.empty() && !is_sweeping() && !subnet_.IsSweepDue() &&
         !subnet_.NeedsHeavySweep();
}

LocalSweep LocalSweeps::Take() {
  audit_at_ = std::min(audit_at_, subnet_.Now() + kAuditInterval);
  return {std::exchange(queued_, {}), paths_};
}

void LocalSweeps::OnFullSweepStart() {
  phase_ = Phase::kFullDiscovery;
  restarts_ = 0;
  links_at_start_ = subnet_.Links();
  queued_.clear();
  audit_at_ = kNever;
}

void LocalSweeps::OnDiscovered() {
  if (phase_ == Phase::kFullDiscovery) phase_ = Phase::kFullSetup;
}

}  // namespace mapperd::opensm
