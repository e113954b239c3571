#include "core/commit/map_drafter.h"

#include "core/commit/decide.h"
#include "core/commit/foreign_tables.h"
#include "core/fabric/changes.h"
#include "core/fabric/host_report.h"
#include "core/fabric/labels.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/remember.h"
#include "core/routing/repair.h"
#include "core/routing/replacement.h"
#include "core/routing/router.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"

namespace mapperd::commit {
namespace {

using Advice = RouteImprover::Advice;

// How long what the master SM has reported outlasts that master.
constexpr std::chrono::seconds kRulesLifetime{30};

// Whether the map's routes are mapperd's. The switches may never have been given them.
bool HasOwnRoutes(const Map& map) { return map.mode == Mode::kRoute && !map.routing.order.empty(); }

// The links at `ports` that are up, each by its lower end.
std::set<PortId> LinksAt(const Fabric& fabric, const std::set<PortId>& ports) {
  std::set<PortId> links;
  for (const PortId& end : ports) {
    const Port* port = fabric.Find(end);
    if (port && port->LinkIsUp()) links.insert(std::min(end, *port->peer));
  }
  return links;
}

std::string DescribeHealthChange(const Map& before, const Map& next) {
  std::vector<std::string> marked;
  for (const PortId& link : next.unhealthy_links) {
    if (!before.unhealthy_links.contains(link)) marked.push_back(DisplayName(next.fabric, link));
  }
  return marked.empty() ? "a link is no longer marked unhealthy"
                        : "link marked unhealthy: " + ListSome(marked);
}

std::string DescribeReplacements(const Fabric& before, const Replacements& replaced) {
  std::vector<std::string> names;
  names.reserve(replaced.size());
  for (const auto& [old, now] : replaced) {
    names.push_back(fmt::format("{} by {}", DisplayName(before, old), ToString(now.node)));
  }
  return "switch replaced: " + ListSome(names);
}

// Why `next` follows `before`, apart from its routes. Empty if no such cause is known.
std::string CauseOfDraft(const Map& before, const Map& next, bool has_fabric_changed) {
  if (next.paths != before.paths && !has_fabric_changed) {
    return next.paths.rules ? "the subnet manager's partitions or path settings changed"
                            : "the subnet manager's path settings are no longer known";
  }
  if (next.mode == Mode::kObserve && next.policy != before.policy) {
    return "observe mode: drains and the freeze are lifted";
  }
  if (has_fabric_changed) return Summarize(before.fabric, next.fabric);
  return next.unhealthy_links == before.unhealthy_links ? "" : DescribeHealthChange(before, next);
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

bool HasHostCreditLoop(const Fabric& fabric, const Routing& routing) {
  return routing.fit == Routing::Fit::kInherited &&
         !Verify(fabric, routing.routes).host_credit_loop.empty();
}

}  // namespace

MapDrafter::MapDrafter(Options options)
    : options_(std::move(options)), holds_(options_.hold_down), improver_(options_.hold_down) {}

void MapDrafter::Restart(const MapPtr& base) {
  ResumeFrom(base);
  // Another daemon, or an earlier run, may have had a plug-in.
  awaits_first_plugin_ = false;
  first_install_ = FirstInstall::kDone;
}

void MapDrafter::ResumeFrom(const MapPtr& base) {
  holds_ = HoldDown(options_.hold_down, base->holds);
  last_draft_ = base;
  improver_.Restart(base);
}

void MapDrafter::SetRules(std::shared_ptr<const PathRules> rules) {
  rules_ = std::move(rules);
  if (!rules_) unhealthy_ports_.reset();
}

void MapDrafter::KeepRulesForNow(Instant now) { rules_expire_at_ = now + kRulesLifetime; }

bool MapDrafter::SetUnhealthyPorts(std::set<PortId> ports) {
  const bool has_changed = unhealthy_ports_ != ports;
  unhealthy_ports_ = std::move(ports);
  return has_changed;
}

std::optional<Event> MapDrafter::DraftForCommit(const Inputs& inputs) {
  Draft draft = MakeDraft(inputs, /*can_commit=*/true);
  if (draft.result == Result::kDeclined) return std::nullopt;
  if (draft.result == Result::kNeedsHistory) return HistoryNeeded{draft.map};
  const Map& base = *inputs.maps.base();
  const bool awaits_sweep = inputs.is_sweeping &&
                            draft.map->routing.routes == base.routing.routes &&
                            OnlyAwaitsActivation(base.fabric, draft.map->fabric);
  return FabricDrafted{draft.map, std::move(draft.record), awaits_sweep};
}

std::optional<ProvisionalDrafted> MapDrafter::DraftProvisional(const Inputs& inputs) {
  Draft draft = MakeDraft(inputs, /*can_commit=*/false);
  if (draft.result == Result::kDeclined) return std::nullopt;
  return ProvisionalDrafted{std::move(draft.map), std::move(draft.record.cause)};
}

FabricDrafted MapDrafter::DraftObserved(const Inputs& inputs, const FillRoutes& fill_routes) const {
  const Map& base = *inputs.maps.base();
  const Map& committed = *inputs.maps.committed();
  FabricDrafted draft{.map = Observe(base, inputs)};
  Map& next = *draft.map;
  draft.record.cause = CauseOfDraft(committed, next, next.fabric != committed.fabric);
  if (inputs.on_fabric_updated) inputs.on_fabric_updated(draft.record);
  fill_routes(base, next, draft.record.cause);
  draft.awaits_sweep =
      next.routing.routes == base.routing.routes && OnlyAwaitsRoutes(base.fabric, next);
  return draft;
}

void MapDrafter::NoteNewCables(Instant now) { improver_.NoteNewCables(last_draft_, now); }

// Returns a map of observe mode with no routes: the fabric of `base`, brought up to date.
std::shared_ptr<Map> MapDrafter::Observe(const Map& base, const Inputs& inputs) const {
  Fabric fabric = Remember(base.fabric, inputs.seen, inputs.now.wall, options_.forget_after);
  if (std::optional<Fabric> booting = WithoutStaleIncarnations(base.fabric, fabric)) {
    fabric = *std::move(booting);
  }
  if (std::optional<Fabric> reported = WithReports(fabric, inputs.reports)) {
    fabric = *std::move(reported);
  }
  return std::make_shared<Map>(Map{.cluster = options_.cluster,
                                   .epoch = base.epoch,
                                   .mode = Mode::kObserve,
                                   .changed_at = base.changed_at,
                                   .fabric = std::move(fabric)});
}

MapDrafter::Draft MapDrafter::MakeDraft(const Inputs& inputs, bool can_commit) {
  const MapTracker& maps = inputs.maps;
  const Map& base = can_commit ? *maps.base() : *maps.repair_base();
  awaits_first_plugin_ |= !HasOwnRoutes(base);
  Draft draft;
  if (inputs.may_take_over || !awaits_first_plugin_) {
    if (has_declined_) ResumeFrom(maps.base());
    const Replacements replaced =
        HasOwnRoutes(base) ? FindReplacedSwitches(base.fabric, inputs.seen) : Replacements();
    if (replaced.empty()) {
      draft = DraftFrom(base, inputs, can_commit);
    } else {
      draft = DraftFrom(WithReplacements(base, replaced), inputs, can_commit);
      draft.record.cause = DescribeReplacements(base.fabric, replaced);
    }
  }
  if (draft.result == Result::kNeedsHistory) return draft;
  has_declined_ = draft.result == Result::kDeclined;
  if (!has_declined_ && maps.has_local_master()) awaits_first_plugin_ = false;
  return draft;
}

MapDrafter::Draft MapDrafter::DraftFrom(const Map& base, const Inputs& inputs, bool can_commit) {
  const MapTracker& maps = inputs.maps;
  const Map& before = can_commit ? *maps.committed() : base;
  Draft draft{.map = Observe(base, inputs), .result = Result::kRouted};
  Map& next = *draft.map;
  next.mode = Mode::kRoute;
  next.policy = WithReplacements(before.policy, before.fabric,
                                 FindReplacedSwitches(before.fabric, inputs.seen));
  const bool keeps_reports = inputs.now.steady < rules_expire_at_;
  if (maps.has_local_master() || keeps_reports) {
    next.paths = NextRules(base.paths, rules_.get(), next.fabric);
  }
  // Leaving an unhealthy link moves working routes, and so needs a commit.
  if (unhealthy_ports_ && can_commit) {
    next.unhealthy_links = LinksAt(next.fabric, *unhealthy_ports_);
  } else if (keeps_reports || !can_commit) {
    next.unhealthy_links = LinksAt(next.fabric, base.unhealthy_links);
  }
  const bool has_fabric_changed = next.fabric != base.fabric;
  draft.record.cause = CauseOfDraft(
      before, next, &before == &base ? has_fabric_changed : next.fabric != before.fabric);
  if (inputs.on_fabric_updated) inputs.on_fabric_updated(draft.record);

  holds_.Step(std::exchange(last_draft_, draft.map)->fabric, next.fabric, inputs.now.steady);
  next.holds = holds_.holds();
  if (!HasOwnRoutes(base)) {
    RouteFirstMap(inputs, draft);
    return draft;
  }
  next.routing = Repair(base, next);
  const bool has_hold_ended = !has_fabric_changed && next.holds != base.holds;
  if (has_hold_ended) draft.record.cause = "hold-down ended";
  if (maps.snapshot()) {
    ReconcileWithSnapshot(inputs, can_commit, draft);
    return draft;
  }
  if (first_install_ == FirstInstall::kBegun) first_install_ = FirstInstall::kDone;
  if (!has_hold_ended || !can_commit || next.policy.frozen) return draft;
  if (std::optional<HomeStep> step = StepHome(next)) {
    draft.record.cause += ": " + CauseOf(*step);
    next.routing = std::move(step->routing);
  }
  return draft;
}

// Takes over the routes in the switches if any of them work, and else routes from nothing.
void MapDrafter::RouteFirstMap(const Inputs& inputs, Draft& draft) {
  Map& next = *draft.map;
  next.routing.routes = Align({}, next.fabric);
  improver_.StartFrom(draft.map, Advice::kNone);
  if (next.fabric.switches().empty()) return;
  const std::optional<PendingSnapshot>& snapshot = inputs.maps.snapshot();
  first_install_ = snapshot ? FirstInstall::kDone : FirstInstall::kAwaited;
  std::optional<Routing> found;
  if (snapshot) {
    found = Adopt(next, snapshot->routes);
  } else if (inputs.read_tables) {
    found = Adopt(next, RoutesFromTables(next.fabric, inputs.read_tables()));
  }
  if (found)
    return TakeOverRoutes(inputs, *std::move(found), "took over the switches' routes", draft);
  draft.record.cause = "first routes";
  next.routing = RouteFabric(next.fabric, options_.parallel);
}

// Changes the draft's routes if installing them would move routes that work in the switches now.
void MapDrafter::ReconcileWithSnapshot(const Inputs& inputs, bool can_commit, Draft& draft) {
  Map& next = *draft.map;
  const PendingSnapshot& snapshot = *inputs.maps.snapshot();
  const bool is_first_install = first_install_ != FirstInstall::kDone;
  if (is_first_install) first_install_ = FirstInstall::kBegun;
  const Routes lfts = Align(snapshot.routes, next.fabric);
  if (Compare(next.fabric, lfts, next.fabric, next.routing.routes).excess == 0) return;

  const bool seems_foreign = is_first_install || SeemsForeign(lfts, next);
  if (seems_foreign && !is_first_install && can_commit) {
    if (!snapshot.is_foreign) draft.result = Result::kNeedsHistory;
    if (snapshot.is_foreign != true) return;  // A committed change has yet to be installed.
  }
  if (seems_foreign && !inputs.may_take_over) {
    draft.result = Result::kDeclined;
    return;
  }
  // Without the history nothing shows that the routes are foreign, so the homes must stay.
  if (seems_foreign && (can_commit || is_first_install)) {
    std::optional<Routing> found = Adopt(next, lfts);
    if (!found) return;
    if (!is_first_install && HasHostCreditLoop(next.fabric, *found) &&
        next.routing.fit != Routing::Fit::kInherited) {
      draft.record.cause = "replaced the switches' routes, which have a credit loop";
      return;
    }
    return TakeOverRoutes(inputs, *std::move(found),
                          "took over the switches' routes, which differed from every committed map",
                          draft);
  }
  // Without the store nothing shows that a move was ever agreed, so no working route may move.
  if (std::optional<Routing> kept =
          KeepWorkingRoutes(next, lfts, can_commit ? Keep::kAwayFromHome : Keep::kAll)) {
    next.routing = *std::move(kept);
    if (draft.record.cause.empty()) draft.record.cause = "kept routes that work in the switches";
  }
}

void MapDrafter::TakeOverRoutes(const Inputs& inputs, Routing found, std::string cause,
                                Draft& draft) {
  Map& next = *draft.map;
  next.routing = std::move(found);
  draft.record.cause = std::move(cause);
  const TakeOver verdict = inputs.judge_take_over ? inputs.judge_take_over(next) : TakeOver::kKeep;
  improver_.StartFrom(draft.map, verdict == TakeOver::kKeep ? Advice::kAlways : Advice::kNone);
  if (verdict == TakeOver::kRefuse) draft.result = Result::kDeclined;
  if (verdict != TakeOver::kReplace) return;
  next.routing = AdoptRoutes(next, RouteFabric(next.fabric, options_.parallel));
  draft.record.cause = "replaced routes that need several virtual lanes";
}

}  // namespace mapperd::commit
