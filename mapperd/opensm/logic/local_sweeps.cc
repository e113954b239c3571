#include "mapperd/opensm/logic/local_sweeps.h"

#include <algorithm>

#include "mapperd/opensm/logic/new_links.h"

namespace mapperd::opensm {
namespace {

// A full sweep follows a local one within this time. Hosts that return during that sweep have to
// wait for it, so the interval is long.
constexpr std::chrono::hours kAuditInterval{1};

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
  queued_.insert(node);
  // If the full sweep ends early, no local one follows. A light sweep then finds the change.
  if (is_in_full_sweep()) subnet_.StartLightSweep();
  if (!is_sweeping() && subnet_.NeedsHeavySweep()) StartFullSweep();
  return true;
}

// A full discovery does not start again for a host's change, or a rolling reboot would starve it.
// It does for a lost link between switches, since each later SMP over that link would time out.
void LocalSweeps::OnWave(std::shared_ptr<const SwitchPaths> paths) {
  paths_ = std::move(paths);
  if (phase_ != Phase::kFullDiscovery || queued_.empty()) return;
  const auto has_failed = [&](const SwitchLink& link) {
    return link.is_active && !MapHas(*paths_, link) &&
           (queued_.contains(link.first.node) || queued_.contains(link.second.node));
  };
  if (std::ranges::any_of(subnet_.Links(), has_failed)) StartFullSweep();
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
  queued_.clear();
  audit_at_ = kNever;
}

void LocalSweeps::OnDiscovered() {
  if (phase_ == Phase::kFullDiscovery) phase_ = Phase::kFullSetup;
}

}  // namespace mapperd::opensm
