#include "core/commit/decide.h"

#include "core/fabric/labels.h"
#include "core/routing/graph.h"
#include "core/routing/new_cables.h"
#include "core/routing/repair.h"
#include "core/routing/router.h"
#include "core/routing/waves.h"
#include "core/util/status_macros.h"
#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using Fit = Routing::Fit;

// A new up/down order moves the routes to switches too, so its gain must be more than noise.
constexpr double kMinGainForNewOrder = 1.01;

// Applies a drain or an undrain to `policy`, and returns the names of the links and nodes.
absl::StatusOr<std::string> EditDrains(const Fabric& fabric, const AdminChange& change,
                                       Policy& policy) {
  const bool drain = change.kind == AdminChange::Kind::kDrain;
  std::vector<std::string> names;
  for (const PortId& end : change.links) {
    names.push_back("link " + DisplayName(fabric, end));
    const Port* port = fabric.Find(end);
    // The cable may have gone, or have been moved so that its other end is now the lower one.
    const PortId peer = port && port->peer ? *port->peer : end;
    if (!drain && policy.drained_links.erase(end) + policy.drained_links.erase(peer) > 0) continue;
    if (!port || !port->peer) {
      return absl::NotFoundError(fmt::format("{} has no cable", DisplayName(fabric, end)));
    }
    if (!fabric.RowOf(end.node) || !fabric.RowOf(port->peer->node)) {
      return absl::FailedPreconditionError(fmt::format(
          "the cable at {} is an adapter's only link, so its routes have nowhere to go: drain the "
          "host instead",
          DisplayName(fabric, end)));
    }
    if (drain) policy.drained_links.insert(std::min(end, peer));
  }
  for (const Guid guid : change.nodes) {
    if (drain && !fabric.Find(guid))
      return absl::NotFoundError("there is no node " + ToString(guid));
    names.push_back(DisplayName(fabric, guid));
    drain ? void(policy.drained_nodes.insert(guid)) : void(policy.drained_nodes.erase(guid));
  }
  if (names.empty()) return absl::InvalidArgumentError("name a link, a switch or a host");
  return ListSome(names);
}

// Returns the present switches and host adapters that `policy` would cut off. Such a node is not
// drained itself. Good links connect it to the largest part of the fabric under the map's policy,
// but not under `policy`.
std::vector<Guid> CutOffBy(const Map& map, const Policy& policy) {
  using routing::Graph;
  using routing::Usability;
  Map drained = map;
  drained.policy = policy;
  const std::vector<Row> before = Graph(map).Components(Usability::kGood);
  const std::vector<Row> after = Graph(drained).Components(Usability::kGood);

  std::vector<const EndPort*> others;
  std::vector<std::size_t> size(after.size());
  for (const EndPort& end : map.fabric.end_ports()) {
    if (!end.present || !end.row || end.role == EndPort::Role::kAggregation ||
        policy.drained_nodes.contains(end.id.node)) {
      continue;
    }
    others.push_back(&end);
    // The hosts of a drained leaf never count as the largest part, however many they are.
    if (!policy.drained_nodes.contains(map.fabric.switches()[*end.row])) ++size[after[*end.row]];
  }
  std::vector<Row> largest = before;  // For each old component, a row of its largest new part.
  for (Row row = 0; row < after.size(); ++row) {
    if (size[after[row]] > size[after[largest[before[row]]]]) largest[before[row]] = row;
  }
  std::vector<Guid> cut_off;
  for (const EndPort* end : others) {
    if (after[*end->row] != after[largest[before[*end->row]]]) cut_off.push_back(end->id.node);
  }
  return cut_off;
}

absl::Status RefuseToCutOff(const Map& map, const Policy& policy) {
  const std::vector<Guid> nodes = CutOffBy(map, policy);
  if (nodes.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(fmt::format(
      "that would cut off {}, with no other sound path. Drain those first, or restore a path",
      ListSome(map.fabric, nodes)));
}

// Returns the best of `wanted`. A later routing wins only if it is clearly better. Unless `force`
// is set, a routing that can be installed without dropping a packet beats any other.
Routing BestOf(const Map& map, const std::vector<Routing>& wanted, bool force,
               ParallelFor parallel) {
  std::optional<std::pair<bool, double>> best_score;
  Routing best;
  for (const Routing& candidate : wanted) {
    Routing routing = AdoptRoutes(map, candidate);
    if (wanted.size() == 1) return routing;
    const bool safe = force || PlanWaves(map.fabric, map.routing.routes, routing).paused == 0;
    const Balance balance = ScoreBalance(map.fabric, routing.routes, parallel);
    const double score = balance.random + balance.shift / 4;
    if (best_score && std::pair(safe, score / kMinGainForNewOrder) <= *best_score) continue;
    best_score = {safe, score};
    best = std::move(routing);
  }
  return best;
}

absl::Status MakeNext(const Map& map, const AdminChange& change, const std::vector<Routing>& wanted,
                      ParallelFor parallel, Decision& decision) {
  using Kind = AdminChange::Kind;
  Map& next = decision.next;
  if (change.kind == Kind::kRebalance || change.kind == Kind::kRollback) {
    if (map.policy.frozen) {
      return absl::FailedPreconditionError("the routes are frozen: run `mapctl thaw` first");
    }
    decision.cause = change.kind == Kind::kRebalance
                         ? "rebalance"
                         : fmt::format("rollback to epoch {}", Raw(change.epoch));
    next.routing = BestOf(map, wanted, change.force, parallel);
    return absl::OkStatus();
  }
  if (change.kind == Kind::kFreeze || change.kind == Kind::kThaw) {
    next.policy.frozen = change.kind == Kind::kFreeze;
    decision.cause = next.policy.frozen ? "freeze" : "thaw";
  } else {
    ASSIGN_OR_RETURN(const std::string names, EditDrains(map.fabric, change, next.policy));
    decision.cause = (change.kind == Kind::kDrain ? "drain " : "undrain ") + names;
    if (change.kind == Kind::kDrain) RETURN_IF_ERROR(RefuseToCutOff(map, next.policy));
    next.routing = Repair(map, next);
  }
  if (change.kind == Kind::kDrain || next.policy.frozen) return absl::OkStatus();
  if (change.kind == Kind::kThaw && change.force) {
    next.routing = RestoreHomeRoutes(next, Reorder::kIfNeeded);
  } else if (std::optional<Routing> home = ReturnToHomeRoutes(next)) {
    next.routing = *std::move(home);
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<Routing> ReturnToHomeRoutes(const Map& map) {
  std::optional<HomeStep> step = StepHome(map);
  if (!step) return std::nullopt;
  return std::move(step->routing);
}

std::string CauseOf(const HomeStep& step) {
  return step.is_detour ? "routes took a step on their way home" : "routes went home";
}

std::optional<Routing> RerouteOnto(const Map& map, const std::set<Guid>& switches,
                                   const std::set<PortId>& cables) {
  if (map.policy.frozen || map.routing.fit == Fit::kInherited) return std::nullopt;
  if (switches.empty() && cables.empty()) return std::nullopt;
  Map next = map;
  if (!switches.empty()) next.routing = RebalanceSwitches(next, switches);
  next.routing = SpreadOntoCables(next, cables);
  if (next.routing == map.routing ||
      PlanWaves(map.fabric, map.routing.routes, next.routing).paused > 0) {
    return std::nullopt;
  }
  return std::move(next.routing);
}

std::vector<Routing> FreshRoutings(const Map& map, ParallelFor parallel) {
  Routing free = RouteFabric(map.fabric, parallel);
  if (map.routing.fit == Fit::kInherited || free.order == map.routing.order) return {free};
  return {RouteInOrder(map.fabric, map.routing.order, parallel), std::move(free)};
}

absl::StatusOr<Decision> Decide(const Map& map, const AdminChange& change,
                                const std::vector<Routing>& wanted, ParallelFor parallel) {
  Decision decision{.next = map, .outcome = {.epoch = map.epoch}};
  RETURN_IF_ERROR(MakeNext(map, change, wanted, parallel, decision));
  const Routes& before = map.routing.routes;
  const Routing& after = decision.next.routing;
  const Waves waves = PlanWaves(map.fabric, before, after);
  const bool replaces_all = !wanted.empty() && !waves.states.empty();
  if (replaces_all && after.fit == Fit::kInherited) {
    return absl::FailedPreconditionError(
        "those routes were another engine's and do not verify, so they are not installed again");
  }
  if (!change.force && waves.paused > 0) {
    return absl::FailedPreconditionError(fmt::format(
        "no safe order of writes was found: {} entries of working routes would drop packets "
        "meanwhile. Nothing has changed; add --force to accept that",
        waves.paused));
  }
  if (!change.force && replaces_all && map.routing.fit == Fit::kInherited) {
    return absl::FailedPreconditionError(
        "no order of writes is safe, as the routes in the switches do not verify. Nothing has "
        "changed; add --force to replace them all the same");
  }
  ChangeOutcome& outcome = decision.outcome;
  outcome.changed = decision.next != map;
  outcome.routes = Compare(map.fabric, before, map.fabric, after.routes);
  outcome.waves = waves.states.size();
  outcome.paused = waves.paused;
  for (std::size_t i = 0; i < before.columns.size(); ++i) {
    if (before.columns[i] == after.routes.columns[i]) continue;
    for (std::size_t row = 0; row < before.switches.size(); ++row) {
      outcome.entries += (*before.columns[i])[row] != (*after.routes.columns[i])[row];
    }
  }
  outcome.balance_before = ScoreBalance(map.fabric, before, parallel).random;
  outcome.balance_after = outcome.entries == 0
                              ? outcome.balance_before
                              : ScoreBalance(map.fabric, after.routes, parallel).random;
  return decision;
}

}  // namespace mapperd
