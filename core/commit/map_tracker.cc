#include "core/commit/map_tracker.h"

#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/homes.h"
#include "core/routing/repair.h"
#include "core/routing/replacement.h"
#include "core/verify/disturbance.h"

namespace mapperd::commit {

bool MapTracker::MovesWorkingRoutes(const Map& next) const {
  const Routes& routes = next.routing.routes;
  const Map& held = *repair_base();
  const Disturbance change =
      snapshot_ ? Compare(next.fabric, Align(snapshot_->routes, next.fabric), next.fabric, routes)
                : Compare(held.fabric, held.routing.routes, next.fabric, routes);
  return change.excess > 0;
}

void MapTracker::SetLocalMaster(bool is_present) {
  if (!is_present) {
    snapshot_.reset();
    installer_has_base_ = false;  // The installer may have a provisional map, which is void now.
  }
  if (std::exchange(has_local_master_, is_present) == is_present) return;
  provisional_.reset();
  earlier_base_.reset();
  made_base_as_master_ = false;
}

bool MapTracker::Follow(MapPtr map, bool is_installed) {
  if (!CanFollow() || map->epoch < committed_->epoch) return false;
  inherited_ = is_installed ? map : nullptr;
  committed_ = std::move(map);
  installer_has_base_ = false;
  return true;
}

void MapTracker::Commit(MapPtr map) {
  committed_ = std::move(map);
  provisional_.reset();
  made_base_as_master_ = has_local_master_;
  keeps_committed_homes_ = false;
}

void MapTracker::CommitUninstalled(MapPtr map) {
  if (has_local_master_) earlier_base_ = repair_base();
  committed_ = std::move(map);
  provisional_.reset();
  installer_has_base_ = false;
}

void MapTracker::Rebase(MapPtr latest) {
  if (earlier_base_ && latest == committed_) return;  // That map still waits to be installed.
  const MapPtr own = repair_base();
  earlier_base_.reset();
  const bool keeps_own =
      provisional_ || (made_base_as_master_ && own->routing.routes != latest->routing.routes);
  installer_has_base_ &= latest == committed_;
  committed_ = std::move(latest);
  if (keeps_own) SetProvisional(*own);
}

void MapTracker::KeepCommittedHomes() {
  keeps_committed_homes_ = true;
  if (provisional_) SetProvisional(*provisional_);
}

void MapTracker::RecallCommitted(Time now) {
  if (!provisional_ || committed_->routing.order.empty()) return;
  const Fabric& seen = provisional_->fabric;
  const Fabric known =
      WithReplacements(committed_->fabric, FindReplacedSwitches(committed_->fabric, seen));
  Map map = *provisional_;
  map.fabric = Remember(known, Present(seen), now, std::chrono::milliseconds::max());
  map.routing = Repair(*provisional_, map);
  keeps_committed_homes_ = true;
  SetProvisional(std::move(map));
}

void MapTracker::SetProvisional(Map map) {
  if (keeps_committed_homes_ && committed_->mode == Mode::kRoute) {
    const Replacements replaced = FindReplacedSwitches(committed_->fabric, map.fabric);
    map.routing = WithHomesOf(map, WithReplacements(*committed_, replaced));
  }
  map.epoch = committed_->epoch;
  map.changed_at = committed_->changed_at;
  provisional_ = map == *committed_ ? nullptr : std::make_shared<const Map>(std::move(map));
  earlier_base_.reset();
  made_base_as_master_ = has_local_master_;
  inherited_.reset();
}

void MapTracker::MarkReconciled(std::uint64_t snapshot) {
  if (!snapshot_ || snapshot_->id != snapshot) return;
  reconciled_snapshot_ = snapshot;
  snapshot_.reset();
}

bool MapTracker::IsInherited() const {
  return inherited_ && inherited_->routing.routes == committed_->routing.routes;
}

Install MapTracker::InstallBase() {
  // A local master's plug-in can say what is installed, so no earlier coordinator's word is needed.
  if (has_local_master_ || !IsInherited()) inherited_.reset();
  installer_has_base_ = true;
  earlier_base_.reset();
  return {.map = base(),
          .is_provisional = is_provisional(),
          .is_inherited = inherited_ != nullptr,
          .snapshot = reconciled_snapshot_};
}

}  // namespace mapperd::commit
