// Finds hosts that cannot reach each other, forwarding loops and credit loops. Routes to and from
// switches are not checked: OpenSM's own engines omit or loop them, and no job uses them.
// Also scores how well the routes balance the traffic.

#include "absl/strings/str_join.h"
#include "core/doctor/checks.h"
#include "core/handover/lane_survey.h"
#include "core/routing/router.h"
#include "core/util/counting.h"
#include "core/verify/columns.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

using Leaves = std::map<Row, std::vector<const EndPort*>>;  // Each leaf's present host ports.

Leaves LeavesOf(const Fabric& fabric) {
  Leaves leaves;
  for (const EndPort& end : fabric.end_ports()) {
    if (verify::IsPresentHost(end) && end.row) leaves[*end.row].push_back(&end);
  }
  return leaves;
}

void CheckPartitions(DoctorContext& context, const Leaves& leaves,
                     const std::vector<Row>& component_of) {
  std::map<Row, std::vector<const EndPort*>> components;
  for (const auto& [row, ports] : leaves) {
    std::ranges::copy(ports, std::back_inserter(components[component_of[row]]));
  }
  const auto largest =
      std::ranges::max_element(components, {}, [](const auto& it) { return it.second.size(); });
  for (const auto& [component, ports] : components) {
    if (component == largest->first) continue;
    Finding finding{
        kCritical, "partition",
        fmt::format("no cables join {} to the other {}, such as {} to {}",
                    Pluralize(ports.size(), "host port"), largest->second.size(),
                    context.CableName(ports[0]->id), context.CableName(largest->second[0]->id)),
        "Restore the cables between the parts. If they are separate subnets, examine each alone."};
    for (Row row = 0; row < component_of.size(); ++row) {
      if (component_of[row] == component) finding.nodes.push_back(context.fabric.switches()[row]);
    }
    context.Add(std::move(finding));
  }
}

// The pairs of hosts whose routes fail in the same way at the same place.
struct Loss {
  Ending ending = Ending::kNoEntry;
  Cycle at;  // The last switch and its entry, or all of a forwarding loop.
  std::uint64_t pairs = 0;
  // One of the pairs, as an example.
  PortId from;
  PortId to;
};

Cycle RotatedToLeast(Cycle cycle) {
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  return cycle;
}

Cycle EndOf(const DoctorContext& context, const Route& route) {
  Cycle at = {{route.hops.back().node, route.hops.back().out}};
  if (route.ending != Ending::kLoop) return at;
  const auto first = std::ranges::find(route.hops, context.Peer(at[0]).node, &Hop::node);
  for (auto hop = first; hop + 1 != route.hops.end(); ++hop) at.push_back({hop->node, hop->out});
  return RotatedToLeast(std::move(at));
}

// The receiver may have several LIDs. Returns a route that fails if there is one, else a route that
// is unknown, else an empty Route.
Route WorstRoute(const DoctorContext& context, const EndPort& from, const EndPort& to) {
  Route worst;
  for (int offset = 0; offset < 1 << to.lmc; ++offset) {
    Route route = Trace(context.fabric, context.map.routing.routes, from,
                        {to.guid, static_cast<std::uint8_t>(offset)});
    if (route.ending == Ending::kDelivered) continue;
    if (route.ending != Ending::kUnknown) return route;
    worst = std::move(route);
  }
  return worst;
}

bool LacksEntry(const Routes& routes, Row row, const EndPort& to) {
  const auto column = routes.IndexOf({to.guid});
  return !column || (*routes.columns[*column])[row] == kNoRoute;
}

// Returns the losses with the most pairs first.
std::vector<Loss> FindLosses(const DoctorContext& context, const Leaves& leaves,
                             const std::vector<Row>& component_of) {
  std::map<std::pair<Ending, Cycle>, Loss> by_end;
  for (const auto& [last, receivers] : leaves) {
    for (const EndPort* to : receivers) {
      for (const auto& [first, senders] : leaves) {
        const std::size_t count = senders.size() - (first == last);
        if (count == 0 || component_of[first] != component_of[last]) continue;
        const EndPort& from = *senders[senders[0] == to];
        const Route route = WorstRoute(context, from, *to);
        if (route.ending == Ending::kDelivered) continue;
        // A host that was never routed is one fault, and not one for each sender's leaf.
        const bool is_unrouted = route.ending == Ending::kNoEntry &&
                                 LacksEntry(context.map.routing.routes, last, *to) &&
                                 !std::ranges::binary_search(context.map.routing.routes.unread,
                                                             context.Peer(to->id).node);
        const Cycle at =
            is_unrouted ? Cycle{{context.Peer(to->id).node, kNoRoute}} : EndOf(context, route);
        by_end.try_emplace({route.ending, at}, Loss{route.ending, at, 0, from.id, to->id})
            .first->second.pairs += count;
      }
    }
  }
  std::vector<Loss> losses;
  losses.reserve(by_end.size());
  for (auto& [end, loss] : by_end) losses.push_back(std::move(loss));
  std::ranges::stable_sort(losses, std::greater(), &Loss::pairs);
  return losses;
}

std::string CycleName(const DoctorContext& context, const Cycle& cycle) {
  return absl::StrJoin(cycle, ", then ",
                       [&](std::string* text, PortId end) { *text += context.CableName(end); });
}

Finding UnknownRoutesFinding(const DoctorContext& context, const Loss& loss) {
  const Guid node = loss.at[0].node;
  const auto file = context.evidence.incomplete_files.find(node);
  const bool has_file = file != context.evidence.incomplete_files.end();
  const std::string cause =
      has_file ? fmt::format("{}, the table of {}, is incomplete", file->second, context.Name(node))
      : context.evidence.tables == TableSource::kFiles
          ? "--tables has no table of " + context.Name(node)
          : fmt::format("the table of {} has not been read whole", context.Name(node));
  return {
      .severity = kWarning,
      .kind = "unknown-routes",
      .summary = fmt::format("{}, so the routes of {} of hosts are unknown", cause,
                             Pluralize(loss.pairs, "pair")),
      .next_step = context.evidence.tables == TableSource::kFiles || context.map.epoch == Epoch{}
                       ? "Read the whole table with `ibroute` or `dump_fts`, for --tables."
                       : "The daemon tries again by itself. If this lasts, see whether the "
                         "switch answers `ibroute`.",
      .nodes = {node}};
}

Finding LostRoutesFinding(const DoctorContext& context, const Loss& loss) {
  const PortId at = loss.at[0];
  std::string cause;
  if (loss.ending == Ending::kLoop) {
    cause = "go round " + CycleName(context, loss.at);
  } else if (loss.ending == Ending::kNoEntry) {
    cause = "have no entry in " + context.Name(at.node);
  } else {
    cause = fmt::format("are sent to {}, which {}", context.CableName(at),
                        loss.ending == Ending::kDeadLink ? "has no link" : "is not the receiver");
  }
  return {.severity = kCritical,
          .kind = loss.ending == Ending::kLoop ? "forwarding-loop" : "unreachable",
          .summary = fmt::format("the packets of {} of hosts {}; one is from {} to {}",
                                 Pluralize(loss.pairs, "pair"), cause, context.Name(loss.from),
                                 context.Name(loss.to)),
          .next_step = context.map.mode == Mode::kRoute
                           ? "See `mapctl status` for why this is not repaired."
                           : "Have the subnet manager route again (`kill -HUP` for OpenSM), and "
                             "read its log. `mapctl route` shows each hop.",
          .cables = loss.at,
          .nodes = loss.ending == Ending::kNoEntry ? std::vector{at.node} : std::vector<Guid>{}};
}

Finding CreditLoopFinding(const DoctorContext& context, const Cycle& cycle) {
  const bool knows_lanes = context.map.lane_check.result == LaneCheck::Result::kLoop;
  return {
      .severity = kCritical,
      .kind = "credit-loop",
      .summary = "routes between hosts form a credit loop, which can deadlock under load: " +
                 CycleName(context, cycle),
      .next_step =
          context.map.mode == Mode::kRoute
              ? "Replace these routes with `mapctl rebalance --force`."
              : fmt::format("{} change to one that is free of credit loops: mapperd's "
                            "route mode, or OpenSM's updn, ftree or nue.",
                            knows_lanes ? "As this routing engine's lanes do not break the loop,"
                                        : "Unless the routing engine keeps these "
                                          "routes on separate virtual lanes,"),
      .cables = cycle};
}

// The scores are not comparable if hosts are unreachable, if a freeze, a drain or a hold-down
// restricts the routes, or if switches route adaptively.
bool IsGainMeaningful(const DoctorContext& context) {
  const Policy& policy = context.map.policy;
  return context.diagnosis.host_pairs->unreachable == 0 && !policy.frozen &&
         policy.drained_links.empty() && policy.drained_nodes.empty() &&
         std::ranges::none_of(context.map.holds, &Hold::held) &&
         AdaptiveSwitches(context.fabric).empty();
}

}  // namespace

void CheckRoutes(DoctorContext& context) {
  const Leaves leaves = LeavesOf(context.fabric);
  const std::vector<Row> component_of = context.graph.Components(routing::Usability::kLastResort);
  CheckPartitions(context, leaves, component_of);
  if (context.evidence.tables == TableSource::kNone) {
    return context.Skip("routes",
                        "there are no tables, so unreachable pairs and loops cannot be found; "
                        "--tables takes the output of ibroute or dump_fts");
  }
  if (const std::size_t count = AdaptiveSwitches(context.fabric).size()) {
    context.Skip("adaptive-routes",
                 fmt::format("{} of the switches may route adaptively, so the routes and their "
                             "balance are approximate",
                             count));
  }

  const Report on_one_lane = Verify(context.fabric, context.map.routing.routes, context.parallel);
  if (const auto gap = DescribeLaneGap(on_one_lane, context.map)) context.Skip("lanes", *gap);
  const Report report = WithLanes(on_one_lane, context.map);
  context.diagnosis.host_pairs = report.hosts;
  Cycle credit_loop = RotatedToLeast(report.host_credit_loop);
  if (report.hosts.unreachable + report.hosts.unknown > 0) {
    for (const Loss& loss : FindLosses(context, leaves, component_of)) {
      context.Add(loss.ending == Ending::kUnknown ? UnknownRoutesFinding(context, loss)
                                                  : LostRoutesFinding(context, loss));
      if (loss.at == credit_loop) credit_loop.clear();  // Already reported as a forwarding loop.
    }
  }
  if (!credit_loop.empty()) context.Add(CreditLoopFinding(context, credit_loop));
}

// Measures how much better mapperd's routes would balance the traffic than the current routes do.
void CheckGain(DoctorContext& context) {
  const Fabric& fabric = context.fabric;
  Diagnosis& diagnosis = context.diagnosis;
  diagnosis.computed = RouteFabric(fabric, context.parallel);
  diagnosis.attainable = ScoreBalance(fabric, diagnosis.computed.routes, context.parallel);
  if (!diagnosis.host_pairs) return;
  if (diagnosis.host_pairs->unknown > 0) {
    return context.Skip("gain", "routes that are unknown cannot be scored");
  }
  const Balance now =
      diagnosis.balance.emplace(ScoreBalance(fabric, context.map.routing.routes, context.parallel));
  if (!IsGainMeaningful(context) || now.random == 0 || now.shift == 0) return;
  diagnosis.gain = Balance{diagnosis.attainable.random / now.random - 1,
                           diagnosis.attainable.shift / now.shift - 1};
}

}  // namespace mapperd::doctor
