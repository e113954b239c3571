#include "mapperd/coordinator/route_updater.h"

#include "common/base/threads.h"
#include "core/commit/decide.h"
#include "core/fabric/changes.h"
#include "core/routing/repair.h"
#include "core/routing/router.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kYouth = 5min;  // Longer than a rack takes to power on.
constexpr std::size_t kEpochsToLookBack = 100;

std::optional<Routing> HomeUnlessFrozen(const Map& map) {
  return map.policy.frozen ? std::nullopt : SafelyHome(map);
}

// The switches may be behind by any number of epochs, or in the middle of one. Only those that
// moved working routes can make our own tables look like another engine's.
bool IsAnothersWork(const Routes& held, const Map& map, const Map& next, Store* store) {
  if (!IsForeign(held, next, map)) return false;
  if (!store) return true;
  const auto history = store->History(kEpochsToLookBack + 1).value_or(std::vector<EpochRecord>());
  for (std::size_t i = 0; i + 1 < history.size(); ++i) {
    const EpochRecord& record = history[i];
    // An epoch that was only committed was cut short before its routes were counted.
    if (record.routes.excess > 0 || record.install_state == InstallState::kCommitted) {
      const absl::StatusOr<Map> before = store->MapAt(history[i + 1].epoch);
      if (!before.ok() || before->mode != Mode::kRoute) break;
      if (!IsForeign(held, next, *before)) return false;
    }
    if (record.install_state == InstallState::kInstalled) break;
  }
  return true;
}

bool MustTakeOver(const Routes& held, const Map& map, const Map& next, Store* store) {
  // With no store to ask, nothing shows that a move was ever agreed.
  return store ? IsAnothersWork(held, map, next, store) : IsForeign(held, next, next);
}

}  // namespace

bool HasOwnRoutes(const Map& map) { return map.mode == Mode::kRoute && !map.routing.order.empty(); }

RouteUpdater::RouteUpdater(std::chrono::milliseconds hold_down, FabricMonitor& monitor,
                           StatusRegistry& registry)
    : hold_down_(hold_down), monitor_(monitor), holds_(hold_down), advisor_(registry) {}

void RouteUpdater::Restart(std::shared_ptr<const Map> latest) {
  holds_ = HoldDown(hold_down_, latest->holds);
  stepped_ = std::move(latest);
  advice_ = Advice::kIfWorthIt;
}

void RouteUpdater::Fill(const Map& map, const Routes* held, Store* store,
                        const std::shared_ptr<Map>& draft, std::string& cause) {
  Map& next = *draft;
  const std::shared_ptr<const Map> last = std::exchange(stepped_, draft);
  holds_.Step(last->fabric, next.fabric, Clock::now());
  next.holds = holds_.holds();
  if (!HasOwnRoutes(map)) return FillFirst(held, next, cause);
  const bool fabric_changed = next.fabric != map.fabric;
  if (fabric_changed) NoteNewCables(last->fabric, next.fabric);
  next.routing = Repair(map, next);
  if (held && MustTakeOver(*held, map, next, store)) {
    if (std::optional<Routing> found = Adopt(next, *held)) {
      next.routing = *std::move(found);
      cause = "took over the switches' routes, which differed from every committed map";
      advice_ = Advice::kAlways;
      young_until_.clear();
      return;
    }
  }
  if (!fabric_changed && next.holds != map.holds) {
    std::optional<Routing> home = store ? HomeUnlessFrozen(next) : std::nullopt;
    cause = home ? "hold-down ended: routes went home" : "hold-down ended";
    if (home) next.routing = *std::move(home);
  }
}

bool RouteUpdater::WouldTakeOver(const Map& map, const Routes& held, Store* store,
                                 Map draft) const {
  HoldDown holds = holds_;
  holds.Step(stepped_->fabric, draft.fabric, Clock::now());
  draft.holds = holds.holds();
  draft.routing = Repair(map, draft);
  return IsAnothersWork(held, map, draft, store);
}

void RouteUpdater::FillFirst(const Routes* held, Map& next, std::string& cause) {
  next.routing.routes = Align({}, next.fabric);
  if (next.fabric.switches().empty()) return;
  std::optional<Routing> found = Adopt(
      next, held ? *held
                 : RoutesFromTables(next.fabric, monitor_.ReadTables(monitor_.seen()->switches())));
  cause = found ? "took over the switches' routes" : "first routes";
  advice_ = found ? Advice::kAlways : Advice::kNone;

  next.routing = found ? *std::move(found) : RouteFabric(next.fabric, OnAllCores);
}

void RouteUpdater::NoteNewCables(const Fabric& before, const Fabric& after) {
  const Clock::time_point now = Clock::now();
  std::erase_if(young_until_, [&](const auto& entry) { return entry.second < now; });
  std::vector<Guid> arrived;
  for (const FabricChange& change : Changes(before, after)) {
    if (!after.RowOf(change.port.node) && !change.peer) continue;
    if (change.kind == FabricChange::Kind::kNodeArrived) arrived.push_back(change.port.node);
    // A sweep may take longer than the hold-down, and routes are spread only over Active links.
    const bool is_ready =
        change.kind == FabricChange::Kind::kLinkActive && inactive_cables_.erase(change.port) > 0;
    if (change.kind != FabricChange::Kind::kLinkNew && !is_ready) continue;
    advice_ = std::max(advice_, Advice::kIfWorthIt);
    if (!after.RowOf(change.port.node) || !after.RowOf(change.peer->node)) continue;
    for (const Guid end : {change.port.node, change.peer->node}) {
      if (!young_until_.contains(end)) continue;
      if (after.Find(change.port)->state != PortState::kActive)
        inactive_cables_.insert(change.port);
      to_respread_.insert(end);
      respread_at_ = now + hold_down_;
    }
  }
  for (const Guid node : arrived) young_until_[node] = now + kYouth;
}

void RouteUpdater::UndoTidy() {
  if (!respread_.empty()) respread_at_ = std::min(respread_at_, Clock::now());
  to_respread_.merge(respread_);
}

std::optional<RouteUpdater::Tidied> RouteUpdater::Tidy(const Map& map) {
  respread_.clear();
  if (Clock::now() >= respread_at_) {
    respread_at_ = kNever;
    respread_.swap(to_respread_);
    if (std::optional<Routing> spread = SafelySpread(map, respread_)) {
      return Tidied{*std::move(spread), "routes spread over the new switches' later cables"};
    }
  }
  std::optional<Routing> home = HomeUnlessFrozen(map);
  if (!home) return std::nullopt;
  return Tidied{*std::move(home), "routes went home"};
}

void RouteUpdater::Advise(std::shared_ptr<const Map> map) {
  if (advice_ == Advice::kNone || respread_at_ != kNever) return;
  advisor_.Consider(std::move(map), std::exchange(advice_, Advice::kNone) == Advice::kAlways);
}

}  // namespace mapperd
