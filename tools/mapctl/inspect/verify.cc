// mapctl verify and plan.
#include <algorithm>
#include <optional>

#include "common/base/threads.h"
#include "core/formats/tables.h"
#include "core/util/counting.h"
#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

struct Judgement {
  Report report;
  std::optional<Balance> balance;  // None if some routes are unknown: they would count as lost.
  std::vector<std::string> findings;
  std::vector<std::string> remarks;
};

// The rows that come before any judgement.
TextTable TableFor(const Fabric& fabric) {
  TextTable table;
  table.Add("Fabric", Text(Count(fabric)));
  if (const std::size_t adaptive = AdaptiveSwitches(fabric).size()) {
    table.Add(Toned(Tone::kWarning, "Approximate"),
              Counted(adaptive, "switch", "switches") +
                  " may route adaptively, and what follows is true of the tables alone");
  }
  return table;
}

Judgement Judge(const Map& map) {
  const Progress progress(
      fmt::format("verifying the routes of {} adapters", Grouped(Count(map.fabric).adapters)));
  Judgement judgement{.report = Verify(map.fabric, map.routing.routes, OnAllCores)};
  if (judgement.report.hosts.unknown == 0) {
    judgement.balance = ScoreBalance(map.fabric, map.routing.routes, OnAllCores);
  }
  Report faults = judgement.report;
  // Stock engines leave out routes between switches, which no job needs.
  if (map.mode != Mode::kRoute) {
    judgement.remarks = Describe(map.fabric, Report{.others = std::exchange(faults.others, {})});
  }
  judgement.findings = Describe(map.fabric, faults);
  return judgement;
}

Json JudgementJson(const Fabric& fabric, const Judgement& judgement) {
  const auto cycle = [&](const Cycle& it) {
    return ArrayOf(it, [&](PortId port) { return ToJson(fabric, port); });
  };
  const Report& report = judgement.report;
  const std::optional<Balance>& balance = judgement.balance;
  return {{"ok", judgement.findings.empty()},
          {"approximate", !AdaptiveSwitches(fabric).empty()},
          {"host_pairs", ToJson(report.hosts)},
          {"other_pairs", ToJson(report.others)},
          {"partitioned_pairs", report.partitioned},
          {"looping_destinations", report.looping_destinations},
          {"credit_loop", cycle(report.credit_loop)},
          {"host_credit_loop", cycle(report.host_credit_loop)},
          {"findings", judgement.findings},
          {"remarks", judgement.remarks},
          {"balance", balance ? ToJson(*balance) : Json()}};
}

void AddLines(TextTable& table, const Toned& label, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) table.Add(line.starts_with(' ') ? "" : label, line);
}

void AddJudgement(TextTable& table, std::string_view label, const Judgement& judgement) {
  table.Add(label, Toned(judgement.findings.empty() ? Tone::kGood : Tone::kPlain,
                         Text(judgement.report.hosts) +
                             (judgement.findings.empty() ? "; no forwarding or credit loop" : "")));
  if (const auto& balance = judgement.balance) {
    table.Add("Balance", Text(*balance) + " (1 is best)");
  }
  AddLines(table, "Remark", judgement.remarks);
  AddLines(table, {Tone::kBad, "FINDING"}, judgement.findings);
}

Verdict VerdictOf(const Judgement& judgement) {
  return judgement.findings.empty() ? Verdict::kFine : Verdict::kFinding;
}

absl::Status WritePlan(const PlanOptions& options, const Map& plan, const Report& report) {
  if (options.lfts.empty() && options.save.empty()) return absl::OkStatus();
  if (!report.Safe()) return absl::InternalError("the plan does not verify, so it was not written");
  const Progress progress("writing the plan");
  absl::Status status;
  if (!options.lfts.empty()) {
    status = WriteResult(options, options.lfts, FormatTables(plan.fabric, plan.routing.routes));
  }
  if (status.ok() && !options.save.empty()) status = SaveMap(options, options.save, plan);
  return status;
}

}  // namespace

Result RunVerify(const Options& options) {
  const absl::StatusOr<RoutedMap> loaded = LoadRoutedMap(options);
  if (!loaded.ok()) return loaded.status();
  const Map& map = loaded->map;
  const Judgement judgement = Judge(map);
  if (options.json) {
    Json json = JudgementJson(map.fabric, judgement);
    json["epoch"] = Raw(map.epoch);
    json["tables"] = loaded->Origin();
    PrintJson(json);
  } else {
    TextTable table = TableFor(map.fabric);
    AddJudgement(table, "Routes", judgement);
    table.Print();
  }
  return VerdictOf(judgement);
}

Result RunPlan(const PlanOptions& options) {
  if (!options.lfts.empty() && options.lfts == options.save) {
    return WrongCall("--lfts and --save need a file each");
  }
  const Progress planning("planning");  // So that the seconds count on from step to step.
  const absl::StatusOr<Map> given = LoadMap(options);
  if (!given.ok()) return given.status();
  if (!given->policy.drained_links.empty() || !given->policy.drained_nodes.empty()) {
    Remark("the plan uses drained links too; `mapctl rebalance --dry-run` keeps off them");
  }
  const Map plan = RoutedAnew(*given);
  const Judgement judgement = Judge(plan);
  Json json = JudgementJson(plan.fabric, judgement);
  json.update(ToJson(Count(plan.fabric)));
  json.update({{"present", Json()}, {"routes", Json()}});
  TextTable table = TableFor(plan.fabric);
  AddJudgement(table, "Planned", judgement);
  if (HasTables(*given, options)) {
    const Judgement present = Judge(*given);
    json["present"] = JudgementJson(given->fabric, present);
    table.Add("");
    AddJudgement(table, "Present", present);
    if (present.report.hosts.unknown == 0) {
      const Progress comparing("comparing the routes");
      const Disturbance change =
          Compare(given->fabric, given->routing.routes, plan.fabric, plan.routing.routes);
      json["routes"] = ToJson(change);
      table.Add("Change", fmt::format("the plan would move {}", Counted(change.moved, "route")));
    }
  }
  absl::Status written = WritePlan(options, plan, judgement.report);
  if (options.json) {
    PrintJson(json);
  } else {
    table.Print();
  }
  if (!written.ok()) return written;
  return VerdictOf(judgement);
}

}  // namespace mapperd::mapctl
