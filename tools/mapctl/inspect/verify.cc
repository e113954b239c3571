// mapctl verify, which checks a map's routes, and mapctl plan, which computes and checks new ones.
#include <optional>

#include "common/base/threads.h"
#include "core/formats/tables.h"
#include "core/handover/lane_survey.h"
#include "core/routing/multicast.h"
#include "core/util/counting.h"
#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/preflight/lanes.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

struct Assessment {
  Report report;
  std::optional<Balance> balance;  // Empty if some routes are unknown, which would skew it.
  std::vector<std::string> findings;
  std::vector<std::string> remarks;
  std::optional<std::string> lane_gap;  // What was not examined about a credit loop's lanes.

  bool IsProven() const { return findings.empty() && !lane_gap; }
};

// Starts the output table with the rows about the fabric itself.
TextTable TableFor(const Fabric& fabric) {
  TextTable table;
  table.Add("Fabric", Text(Count(fabric)));
  if (const std::size_t adaptive = AdaptiveSwitches(fabric).size()) {
    table.Add(Styled(Style::kWarning, "Approximate"),
              Pluralize(adaptive, "switch", "switches") +
                  " may route adaptively, so these results describe only the tables");
  }
  return table;
}

Assessment Assess(const Map& map) {
  const Progress progress(
      fmt::format("verifying the routes of {} adapters", WithCommas(Count(map.fabric).adapters)));
  Verifier verifier(ParallelForOnCores);
  const Routes& routes = map.routing.routes;
  // Only in route mode does the map decide the multicast trees.
  const Report on_one_lane =
      map.mode == Mode::kRoute ? verifier.Check(map.fabric, routes, ChooseMulticastTrees(map).trees)
                               : verifier.Check(map.fabric, routes);
  Assessment assessment{.report = WithLanes(on_one_lane, map),
                        .lane_gap = DescribeLaneGap(on_one_lane, map)};
  if (assessment.report.hosts.unknown == 0) {
    assessment.balance = ScoreBalance(map.fabric, map.routing.routes, ParallelForOnCores);
  }
  Report faults = assessment.report;
  // OpenSM's own engines leave out routes between switches. No job needs those, so it is not a
  // finding.
  if (map.mode != Mode::kRoute) {
    assessment.remarks = Describe(map.fabric, Report{.others = std::exchange(faults.others, {})});
  }
  if (assessment.lane_gap) assessment.remarks.push_back(*assessment.lane_gap);
  assessment.findings = Describe(map.fabric, faults);
  return assessment;
}

Json AssessmentJson(const Fabric& fabric, const Assessment& assessment) {
  const auto cycle = [&](const Cycle& it) {
    return ArrayOf(it, [&](PortId port) { return ToJson(fabric, port); });
  };
  const Report& report = assessment.report;
  return {
      {"ok", assessment.IsProven()},
      {"approximate", !AdaptiveSwitches(fabric).empty()},
      {"host_pairs", report.hosts},
      {"other_pairs", report.others},
      {"partitioned_pairs", report.partitioned},
      {"looping_destinations", report.looping_destinations},
      {"credit_loop", cycle(report.credit_loop)},
      {"host_credit_loop", cycle(report.host_credit_loop)},
      {"multicast_checked", report.multicast.has_value()},
      {"multicast_credit_loop", cycle(report.multicast ? report.multicast->credit_loop : Cycle())},
      {"findings", assessment.findings},
      {"remarks", assessment.remarks},
      {"balance", assessment.balance}};
}

void AddLines(TextTable& table, const Styled& label, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) table.Add(line.starts_with(' ') ? "" : label, line);
}

void AddAssessment(TextTable& table, std::string_view label, const Assessment& assessment) {
  const std::string pairs = Text(assessment.report.hosts);
  table.Add(label, assessment.IsProven()
                       ? Styled(Style::kGood, pairs + "; no forwarding or credit loop")
                       : Styled(pairs));
  if (const std::optional<MulticastReport>& multicast = assessment.report.multicast; !multicast) {
    table.Add("Multicast", "not checked: mapperd chooses the trees only in route mode");
  } else if (multicast->Safe()) {
    table.Add("Multicast", Styled(Style::kGood,
                                  "every tree is complete, and adds no forwarding or credit loop"));
  }
  if (assessment.balance) table.Add("Balance", Text(*assessment.balance) + " (1 is best)");
  AddLines(table, "Remark", assessment.remarks);
  AddLines(table, {Style::kBad, "FINDING"}, assessment.findings);
}

ExitCode ExitCodeFor(const Assessment& assessment) {
  if (!assessment.findings.empty()) return ExitCode::kFinding;
  return assessment.IsProven() ? ExitCode::kOk : ExitCode::kUnproven;
}

absl::Status WritePlan(const PlanOptions& options, const Map& plan, const Report& report) {
  if (options.lfts.empty() && options.save.empty()) return absl::OkStatus();
  if (!report.Safe()) return absl::InternalError("the plan does not verify, so it was not written");
  const Progress progress("writing the plan");
  if (!options.lfts.empty()) {
    RETURN_IF_ERROR(
        WriteResult(options, options.lfts, FormatTables(plan.fabric, plan.routing.routes)));
  }
  return options.save.empty() ? absl::OkStatus() : SaveMap(options, options.save, plan);
}

}  // namespace

Result RunVerify(const Options& options) {
  ASSIGN_OR_RETURN(const RoutedMap loaded, LoadWithLanes(options, LoadRoutedMap));
  const Map& map = loaded.map;
  const Assessment assessment = Assess(map);
  if (options.json) {
    PrintJson(With(AssessmentJson(map.fabric, assessment),
                   {{"epoch", map.epoch}, {"tables", loaded.Origin()}}));
  } else {
    TextTable table = TableFor(map.fabric);
    AddAssessment(table, "Routes", assessment);
    table.Print();
  }
  return ExitCodeFor(assessment);
}

Result RunPlan(const PlanOptions& options) {
  if (!options.lfts.empty() && options.lfts == options.save) {
    return UsageError("--lfts and --save must name different files");
  }
  const Progress planning("planning");  // Keeps one clock running through all the steps.
  ASSIGN_OR_RETURN(const Map given, LoadMap(options));
  if (!given.policy.drained_links.empty() || !given.policy.drained_nodes.empty()) {
    Remark("the plan uses drained links too; `mapctl rebalance --dry-run` avoids them");
  }
  const Map plan = RoutedAnew(given);
  const Assessment assessment = Assess(plan);
  Json json = With(AssessmentJson(plan.fabric, assessment), Count(plan.fabric));
  json.update({{"present", Json()}, {"routes", Json()}});
  TextTable table = TableFor(plan.fabric);
  AddAssessment(table, "Planned", assessment);
  if (HasTables(given, options)) {
    const Assessment present = Assess(given);
    json["present"] = AssessmentJson(given.fabric, present);
    table.Add("");
    AddAssessment(table, "Present", present);
    if (present.report.hosts.unknown == 0) {
      const Progress comparing("comparing the routes");
      const Disturbance change =
          Compare(given.fabric, given.routing.routes, plan.fabric, plan.routing.routes);
      json["routes"] = change;
      table.Add("Change", fmt::format("the plan would move {}", Pluralize(change.moved, "route")));
    }
  }
  const absl::Status written = WritePlan(options, plan, assessment.report);
  options.json ? PrintJson(json) : table.Print();
  RETURN_IF_ERROR(written);
  return ExitCodeFor(assessment);
}

}  // namespace mapperd::mapctl
