#include "mapperd/coordinator/map_builder.h"

#include "core/fabric/changes.h"
#include "core/fabric/host_report.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/reboots.h"
#include "core/fabric/remember.h"

namespace mapperd {

void MapBuilder::Extend() { rules_lapse_at_ = Clock::now() + std::chrono::seconds(30); }

std::shared_ptr<Map> MapBuilder::Observed(
    const Map& base, const Fabric& seen,
    std::span<const std::shared_ptr<const HostReport>> reports) const {
  Fabric fabric = Remember(base.fabric, seen, WallTime(), settings_.forget_after);
  if (std::optional<Fabric> booting = WithoutPastBoots(base.fabric, fabric)) {
    fabric = *std::move(booting);
  }
  if (std::optional<Fabric> reported = WithReports(fabric, reports)) fabric = *std::move(reported);
  return std::make_shared<Map>(Map{.cluster = settings_.cluster,
                                   .epoch = base.epoch,
                                   .mode = Mode::kObserve,
                                   .changed_at = base.changed_at,
                                   .fabric = std::move(fabric)});
}

void MapBuilder::MakeRouted(const Map& base, const Policy& policy, bool is_beside_master,
                            Map& next) const {
  next.mode = Mode::kRoute;
  next.policy = policy;
  if (is_beside_master || Clock::now() < rules_lapse_at_) {
    next.paths = NextRules(base.paths, rules_.get(), next.fabric);
  }
}

std::string CauseOf(const Map& committed, const Map& next) {
  if (next.paths != committed.paths && next.fabric == committed.fabric) {
    return next.paths.rules ? "the subnet manager's partitions or path settings changed"
                            : "the subnet manager's path settings are no longer known";
  }
  if (next.policy != committed.policy) return "observe mode: drains and the freeze are lifted";
  return Summarize(committed.fabric, next.fabric);
}

bool OnlyAwaitsActivation(const Fabric& before, const Fabric& after) {
  const std::vector<FabricChange> changes = Changes(before, after);
  return !changes.empty() && std::ranges::all_of(changes, [&](const FabricChange& change) {
    if (change.kind == FabricChange::Kind::kNodeReturned) return !after.RowOf(change.port.node);
    return change.kind == FabricChange::Kind::kLinkUp &&
           !(after.RowOf(change.port.node) && after.RowOf(change.peer->node)) &&
           after.Find(change.port)->state != PortState::kActive;
  });
}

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

}  // namespace mapperd
