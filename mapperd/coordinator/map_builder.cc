#include "mapperd/coordinator/map_builder.h"

#include "core/commit/map_problems.h"
#include "core/fabric/changes.h"
#include "core/fabric/host_report.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/remember.h"

namespace mapperd {
namespace {

using Result = RouteUpdater::Result;

constexpr std::chrono::seconds kRulesLifetime{30};

// Whether the map's routes are mapperd's. The switches may never have been given them.
bool HasOwnRoutes(const Map& map) { return map.mode == Mode::kRoute && !map.routing.order.empty(); }

// Why `next` follows `before`, apart from its routes. Empty if no such cause is known.
std::string CauseOf(const Map& before, const Map& next, bool has_fabric_changed) {
  if (next.paths != before.paths && !has_fabric_changed) {
    return next.paths.rules ? "the subnet manager's partitions or path settings changed"
                            : "the subnet manager's path settings are no longer known";
  }
  if (next.policy != before.policy) return "observe mode: drains and the freeze are lifted";
  return has_fabric_changed ? Summarize(before.fabric, next.fabric) : "";
}

// Whether the only changes are hosts that have returned, and whose ports are not Active yet.
bool OnlyAwaitsActivation(const Fabric& before, const Fabric& after) {
  const std::vector<FabricChange> changes = Changes(before, after);
  return !changes.empty() && std::ranges::all_of(changes, [&](const FabricChange& change) {
    if (change.kind == FabricChange::Kind::kNodeReturned) return !after.RowOf(change.port.node);
    return change.kind == FabricChange::Kind::kLinkUp &&
           !(after.RowOf(change.port.node) && after.RowOf(change.peer->node)) &&
           after.Find(change.port)->state != PortState::kActive;
  });
}

// Whether the only changes are hosts that have returned, and some of those hosts have no route from
// their own switch yet.
bool OnlyAwaitsRoutes(const Fabric& before, const Map& after) {
  using Kind = FabricChange::Kind;
  const Fabric& fabric = after.fabric;
  const Routes& routes = after.routing.routes;
  bool lacks_route = false;
  for (const FabricChange& change : Changes(before, fabric)) {
    if (change.kind == Kind::kNodeReturned && !fabric.RowOf(change.port.node)) continue;
    if (change.kind != Kind::kLinkUp) return false;
    const PortId host = fabric.RowOf(change.port.node) ? *change.peer : change.port;
    const EndPort* end = fabric.FindEndPort(fabric.Find(host)->guid);
    const auto column = end != nullptr ? routes.IndexOf({end->guid}) : std::nullopt;
    if (!column) return false;
    lacks_route |= (*routes.columns[*column])[*end->row] != end->switch_port;
  }
  return lacks_route;
}

}  // namespace

MapBuilder::MapBuilder(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
                       StatusRegistry& registry)
    : settings_(settings), monitor_(monitor), verifier_(verifier), registry_(registry) {
  KeepRulesForNow();
  if (settings.mode == Mode::kRoute) {
    route_updater_.emplace(settings.hold_down, monitor, registry);
  } else {
    lft_reader_.emplace(monitor, verifier);
  }
}

void MapBuilder::Restart(const commit::MapPtr& base) {
  if (route_updater_) route_updater_->Restart(base);
  awaits_first_plugin_ = false;  // Another daemon, or an earlier run, may have had a plug-in.
}

void MapBuilder::Pause() {
  registry_.SetProblems(StatusRegistry::Topic::kAdaptive, {});
  registry_.SetNotes(StatusRegistry::Topic::kAdaptive, {});
  if (lft_reader_) lft_reader_.emplace(monitor_, verifier_);  // Its LFTs would go out of date.
  WithdrawAdvice();
}

void MapBuilder::WithdrawAdvice() {
  if (route_updater_) route_updater_->WithdrawAdvice();
}

void MapBuilder::KeepRulesForNow() { rules_expire_at_ = Clock::now() + kRulesLifetime; }

commit::Event MapBuilder::DraftForCommit(const commit::MapTracker& maps, Reports reports,
                                         Stopwatch& stopwatch) {
  const Map& base = *maps.base();
  Draft draft = Route(maps, reports, /*can_commit=*/true, stopwatch);
  if (draft.result == Result::kNeedsHistory) return commit::HistoryNeeded{draft.map};
  if (draft.result == Result::kDeclined) {
    const Map& committed = *maps.committed();
    draft = {.map = Observe(base, reports)};
    draft.record.cause = CauseOf(committed, *draft.map, draft.map->fabric != committed.fabric);
    stopwatch.Lap(StepKind::kProbe, draft.record);
    lft_reader_->FillRoutes(base, *draft.map, draft.record.cause);
  }
  stopwatch.Lap(StepKind::kRoute, draft.record);
  const Map& next = *draft.map;
  const bool awaits_sweep = (lft_reader_ || monitor_.IsSweeping()) &&
                            next.routing.routes == base.routing.routes &&
                            (lft_reader_ ? OnlyAwaitsRoutes(base.fabric, next)
                                         : OnlyAwaitsActivation(base.fabric, next.fabric));
  return commit::FabricDrafted{draft.map, std::move(draft.record), awaits_sweep};
}

commit::ProvisionalDrafted MapBuilder::DraftProvisional(const commit::MapTracker& maps,
                                                        Reports reports) {
  Stopwatch unused;
  Draft draft = Route(maps, reports, /*can_commit=*/false, unused);
  if (draft.result != Result::kRouted) return {};
  return {std::move(draft.map), std::move(draft.record.cause)};
}

// Returns a map of observe mode with no routes: the fabric of `base`, brought up to date.
std::shared_ptr<Map> MapBuilder::Observe(const Map& base, Reports reports) const {
  Fabric fabric = Remember(base.fabric, *monitor_.seen(), WallTime(), settings_.forget_after);
  if (std::optional<Fabric> booting = WithoutStaleIncarnations(base.fabric, fabric)) {
    fabric = *std::move(booting);
  }
  if (std::optional<Fabric> reported = WithReports(fabric, reports)) fabric = *std::move(reported);
  return std::make_shared<Map>(Map{.cluster = settings_.cluster,
                                   .epoch = base.epoch,
                                   .mode = Mode::kObserve,
                                   .changed_at = base.changed_at,
                                   .fabric = std::move(fabric)});
}

// Drafts a map of route mode, or declines. Route mode declines for as long as taking over the
// switches' routes would undo adaptive routing unasked. It never declines while the switches hold
// its own routes, since nobody else would repair those.
MapBuilder::Draft MapBuilder::Route(const commit::MapTracker& maps, Reports reports,
                                    bool can_commit, Stopwatch& stopwatch) {
  const Map& base = can_commit ? *maps.base() : *maps.repair_base();
  const std::vector<Guid> adaptive = AdaptiveSwitches(*monitor_.seen());
  const bool may_take_over = adaptive.empty() || settings_.take_over_adaptive;
  awaits_first_plugin_ |= !HasOwnRoutes(base);
  Draft draft;
  if (route_updater_ && (may_take_over || !awaits_first_plugin_)) {
    if (lft_reader_) route_updater_->Restart(maps.base());
    const Map& before = can_commit ? *maps.committed() : base;
    draft.map = Observe(base, reports);
    Map& next = *draft.map;
    next.mode = Mode::kRoute;
    next.policy = before.policy;
    if (maps.has_local_master() || Clock::now() < rules_expire_at_) {
      next.paths = NextRules(base.paths, rules_.get(), next.fabric);
    }
    const bool has_fabric_changed = next.fabric != base.fabric;
    draft.record.cause =
        CauseOf(before, next, &before == &base ? has_fabric_changed : next.fabric != before.fabric);
    stopwatch.Lap(StepKind::kProbe, draft.record);
    draft.result = route_updater_->FillRoutes({.base = base,
                                               .has_own_routes = HasOwnRoutes(base),
                                               .has_fabric_changed = has_fabric_changed,
                                               .snapshot = maps.snapshot(),
                                               .can_commit = can_commit,
                                               .may_take_over = may_take_over},
                                              draft.map, draft.record.cause);
  }
  if (draft.result == Result::kNeedsHistory) return draft;
  if (draft.result == Result::kRouted && maps.has_local_master()) awaits_first_plugin_ = false;
  SetDeclined(draft.result == Result::kDeclined, adaptive);
  return draft;
}

void MapBuilder::SetDeclined(bool has_declined, const std::vector<Guid>& adaptive) {
  if (has_declined && !lft_reader_) lft_reader_.emplace(monitor_, verifier_);
  if (!has_declined) lft_reader_.reset();
  std::vector<Problem> problems;
  std::vector<std::string> notes;
  const Fabric& seen = *monitor_.seen();
  if (has_declined && route_updater_) problems.push_back(ProblemOfAdaptive(seen, adaptive));
  if (!adaptive.empty()) notes.push_back(NoteOfAdaptive(seen, adaptive));
  registry_.SetProblems(StatusRegistry::Topic::kAdaptive, std::move(problems));
  registry_.SetNotes(StatusRegistry::Topic::kAdaptive, std::move(notes));
}

}  // namespace mapperd
