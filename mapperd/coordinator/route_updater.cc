#include "mapperd/coordinator/route_updater.h"

#include "common/base/threads.h"
#include "core/commit/decide.h"
#include "core/fabric/changes.h"
#include "core/routing/repair.h"
#include "core/routing/router.h"

namespace mapperd {
namespace {

constexpr std::chrono::minutes kNewSwitchPeriod{5};  // Longer than a rack takes to power on.

std::optional<Routing> HomeUnlessFrozen(const Map& map) {
  return map.policy.frozen ? std::nullopt : ReturnToHomeRoutes(map);
}

}  // namespace

RouteUpdater::RouteUpdater(std::chrono::milliseconds hold_down, FabricMonitor& monitor,
                           StatusRegistry& registry)
    : hold_down_(hold_down), monitor_(monitor), holds_(hold_down), advisor_(registry) {}

void RouteUpdater::Restart(commit::MapPtr base) {
  holds_ = HoldDown(hold_down_, base->holds);
  last_draft_ = noted_draft_ = std::move(base);
  advice_ = Advice::kIfWorthIt;
}

RouteUpdater::Result RouteUpdater::FillRoutes(const Inputs& inputs,
                                              const std::shared_ptr<Map>& draft,
                                              std::string& cause) {
  const Map& base = inputs.base;
  Map& next = *draft;
  holds_.Step(std::exchange(last_draft_, draft)->fabric, next.fabric, Clock::now());
  next.holds = holds_.holds();
  if (!inputs.has_own_routes) {
    FillFirst(inputs, next, cause);
    return Result::kRouted;
  }
  next.routing = Repair(base, next);
  if (inputs.snapshot) {
    const Routes& lfts = inputs.snapshot->routes;
    bool is_foreign = IsForeign(lfts, next, base);
    if (is_foreign && inputs.can_commit) {
      if (!inputs.snapshot->is_foreign) return Result::kNeedsHistory;
      is_foreign = *inputs.snapshot->is_foreign;
    }
    if (is_foreign && !inputs.may_take_over) return Result::kDeclined;
    // Without the store nothing shows that a move was ever agreed, so no working route may move.
    const bool takes_over = is_foreign || (!inputs.can_commit && IsForeign(lfts, next, next));
    if (std::optional<Routing> found = takes_over ? Adopt(next, lfts) : std::nullopt) {
      next.routing = *std::move(found);
      cause = "took over the switches' routes, which differed from every committed map";
      advice_ = Advice::kAlways;
      NoteNewCables();
      new_until_.clear();
      return Result::kRouted;
    }
  }
  if (!inputs.has_fabric_changed && next.holds != base.holds) {
    std::optional<Routing> home = inputs.can_commit ? HomeUnlessFrozen(next) : std::nullopt;
    cause = home ? "hold-down ended: routes went home" : "hold-down ended";
    if (home) next.routing = *std::move(home);
  }
  return Result::kRouted;
}

// Takes over the routes in the switches if any of them work, and else routes from nothing.
void RouteUpdater::FillFirst(const Inputs& inputs, Map& next, std::string& cause) {
  noted_draft_ = last_draft_;  // No switch of the first map counts as new.
  next.routing.routes = Align({}, next.fabric);
  if (next.fabric.switches().empty()) return;
  std::optional<Routing> found = Adopt(
      next, inputs.snapshot
                ? inputs.snapshot->routes
                : RoutesFromTables(next.fabric, monitor_.ReadTables(monitor_.seen()->switches())));
  cause = found ? "took over the switches' routes" : "first routes";
  advice_ = found ? Advice::kAlways : Advice::kNone;
  next.routing = found ? *std::move(found) : RouteFabric(next.fabric, ParallelForOnCores);
}

void RouteUpdater::NoteNewCables() {
  const commit::MapPtr noted = std::exchange(noted_draft_, last_draft_);
  const Fabric& after = last_draft_->fabric;
  if (noted == last_draft_ || noted->fabric == after) return;
  const Clock::time_point now = Clock::now();
  std::erase_if(new_until_, [&](const auto& entry) { return entry.second < now; });
  std::vector<Guid> arrived;
  for (const FabricChange& change : Changes(noted->fabric, after)) {
    if (!after.RowOf(change.port.node) && !change.peer) continue;
    if (change.kind == FabricChange::Kind::kNodeArrived) arrived.push_back(change.port.node);
    // A sweep may take longer than the hold-down, and routes are spread only over Active links.
    const bool is_ready =
        change.kind == FabricChange::Kind::kLinkActive && inactive_cables_.erase(change.port) > 0;
    if (change.kind != FabricChange::Kind::kLinkNew && !is_ready) continue;
    advice_ = std::max(advice_, Advice::kIfWorthIt);
    if (!after.RowOf(change.port.node) || !after.RowOf(change.peer->node)) continue;
    for (const Guid end : {change.port.node, change.peer->node}) {
      if (!new_until_.contains(end)) continue;
      if (after.Find(change.port)->state != PortState::kActive) {
        inactive_cables_.insert(change.port);
      }
      to_respread_.insert(end);
      respread_at_ = now + hold_down_;
    }
  }
  for (const Guid node : arrived) new_until_[node] = now + kNewSwitchPeriod;
}

void RouteUpdater::UndoImprovement() {
  if (!respread_.empty()) respread_at_ = std::min(respread_at_, Clock::now());
  to_respread_.merge(respread_);
}

std::optional<RouteUpdater::Improvement> RouteUpdater::Improve(const Map& map) {
  respread_.clear();
  if (Clock::now() >= respread_at_) {
    respread_at_ = kNever;
    respread_.swap(to_respread_);
    if (std::optional<Routing> spread = RerouteThrough(map, respread_)) {
      return Improvement{*std::move(spread), "routes spread over the new switches' later cables"};
    }
  }
  std::optional<Routing> home = HomeUnlessFrozen(map);
  if (!home) return std::nullopt;
  return Improvement{*std::move(home), "routes went home"};
}

void RouteUpdater::Advise(commit::MapPtr map) {
  if (advice_ == Advice::kNone || respread_at_ != kNever) return;
  advisor_.Consider(std::move(map), std::exchange(advice_, Advice::kNone) == Advice::kAlways);
}

}  // namespace mapperd
