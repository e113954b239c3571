// mapctl diff: a map against an earlier one, or against the cabling plan.
#include "absl/strings/match.h"
#include "core/fabric/cabling.h"
#include "core/fabric/changes.h"
#include "core/fabric/labels.h"
#include "core/verify/disturbance.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using Cable = CablingDifferences::Cable;
using Move = CablingDifferences::Move;

// More replacements than this mean that the plan was written before the GUIDs were known. Listing
// them would bury the differences in the cables.
constexpr std::size_t kMaxReplacementsShown = 20;

// Describes the nodes, ports and cables of one of the two fabrics.
class FabricNames {
 public:
  explicit FabricNames(const Fabric& fabric) : labels_(LabelsOf(fabric)) {}

  // A dump may have only a GUID for a node that `other` has a name for.
  void BorrowNames(const FabricNames& other) {
    for (auto& [guid, label] : labels_) {
      if (HasGuid(guid) && other.labels_.contains(guid)) label = other.labels_.at(guid);
    }
  }

  std::string Text(Guid node) const {
    const std::string& label = labels_.at(node);
    return HasGuid(node) ? label : fmt::format("{} ({})", label, ToString(node));
  }
  std::string Text(PortId end) const {
    return fmt::format("{} port {}", labels_.at(end.node), Raw(end.port));
  }
  std::string Text(const Cable& cable) const {
    return fmt::format("{} - {}", Text(cable.first), Text(cable.second));
  }

  Json ToJson(Guid node) const { return {{"guid", node}, {"name", labels_.at(node)}}; }
  Json ToJson(PortId end) const { return With(ToJson(end.node), {{"port", end.port}}); }
  Json ToJson(const Cable& cable) const {
    return Json{{"from", ToJson(cable.first)}, {"to", ToJson(cable.second)}};
  }

 private:
  bool HasGuid(Guid node) const { return absl::StrContains(labels_.at(node), ToString(node)); }

  absl::flat_hash_map<Guid, std::string> labels_;
};

std::string MoveText(const Move& move, const FabricNames& plan, const FabricNames& found) {
  if (move.both_ends) {
    return fmt::format("planned {}, found {}", plan.Text(move.planned), found.Text(move.found));
  }
  return fmt::format(
      "from {}, planned to {}, found at {}{}", found.Text(move.found.first),
      plan.Text(move.planned.second), found.Text(move.found.second),
      move.swapped_with ? "; swapped with the one from " + found.Text(*move.swapped_with) : "");
}

void PrintCabling(const CablingDifferences& cabling, const FabricNames& plan,
                  const FabricNames& found) {
  for (const Cable& cable : cabling.missing) {
    PrintStyled({{Style::kBad, "missing cable"}, ": ", plan.Text(cable)});
  }
  for (const Cable& cable : cabling.extra) {
    PrintStyled({{Style::kWarning, "extra cable"}, ": ", found.Text(cable)});
  }
  for (const Move& move : cabling.moved) {
    PrintStyled({{Style::kWarning, "moved cable"}, ": ", MoveText(move, plan, found)});
  }
  if (cabling.replaced.size() > kMaxReplacementsShown) {
    return PrintLine(
        "{} nodes have new GUIDs, and were matched by name or place; --json lists them",
        cabling.replaced.size());
  }
  for (const CablingDifferences::Replacement& pair : cabling.replaced) {
    PrintLine("replaced: {} by {}", plan.Text(pair.planned), found.Text(pair.found));
  }
}

Json CablingJson(const CablingDifferences& cabling, const FabricNames& plan,
                 const FabricNames& found) {
  const auto both = [&](const auto& pair) {
    return Json{{"planned", plan.ToJson(pair.planned)}, {"found", found.ToJson(pair.found)}};
  };
  const auto moved = [&](const Move& move) {
    const Json other = move.swapped_with ? found.ToJson(*move.swapped_with) : Json();
    return With(both(move), {{"swapped_with", other}});
  };
  return {{"missing", ArrayOf(cabling.missing, [&](const Cable& c) { return plan.ToJson(c); })},
          {"extra", ArrayOf(cabling.extra, [&](const Cable& c) { return found.ToJson(c); })},
          {"moved", ArrayOf(cabling.moved, moved)},
          {"replaced", ArrayOf(cabling.replaced, both)}};
}

// Adds what `having` has drained and `lacking` has not.
void AddDrains(std::string_view verb, const Map& having, const Map& lacking,
               std::vector<std::string>& lines) {
  for (const PortId link : having.policy.drained_links) {
    if (lacking.policy.drained_links.contains(link)) continue;
    lines.push_back(fmt::format("{}: {}", verb, DisplayName(having.fabric, link)));
  }
  for (const Guid guid : having.policy.drained_nodes) {
    if (lacking.policy.drained_nodes.contains(guid)) continue;
    lines.push_back(fmt::format("{}: {}", verb, DisplayName(having.fabric, guid)));
  }
}

std::vector<std::string> OtherChanges(const CablingDifferences& cabling, const Map& a,
                                      const Map& b) {
  // A dump says neither who manages the subnet nor what the agents report.
  const bool both_live = a.epoch != Epoch{} && b.epoch != Epoch{};
  std::vector<std::string> lines;
  for (const FabricChange& change : cabling.others) {
    using enum FabricChange::Kind;
    if (both_live || (change.kind != kMasterChanged && change.kind != kHostReported)) {
      lines.push_back(ToString(change, a.fabric, b.fabric));
    }
  }
  AddDrains("drained", b, a, lines);
  AddDrains("undrained", a, b, lines);
  if (a.policy.frozen != b.policy.frozen) lines.emplace_back(b.policy.frozen ? "frozen" : "thawed");
  return lines;
}

}  // namespace

Result RunDiff(const Options& options) {
  const bool both_named = options.words.size() == 2;
  if (both_named && !(options.file.empty() && options.tables.empty())) {
    return UsageError("--file and --tables give the second map, so name only the first");
  }
  ASSIGN_OR_RETURN(const Map a, LoadNamed(options.words[0], options));
  ASSIGN_OR_RETURN(const Map b,
                   both_named ? LoadNamed(options.words[1], options) : LoadMap(options));

  const CablingDifferences cabling = CompareCabling(a.fabric, b.fabric);
  const FabricNames found(b.fabric);
  FabricNames plan(a.fabric);
  plan.BorrowNames(found);
  const std::vector<std::string> changes = OtherChanges(cabling, a, b);
  std::optional<Disturbance> routes;
  if (a.routing.routes.unread.empty() && b.routing.routes.unread.empty()) {
    routes = Compare(a.fabric, a.routing.routes, b.fabric, b.routing.routes);
  }
  // A file is a cabling plan, so a difference from it is a finding. A difference from an epoch is
  // not.
  const ExitCode exit_code =
      cabling.AsPlanned() || ParseEpoch(options.words[0]) ? ExitCode::kOk : ExitCode::kFinding;
  if (options.json) {
    PrintJson(With(CablingJson(cabling, plan, found), {{"changes", changes}, {"routes", routes}}));
    return exit_code;
  }
  PrintCabling(cabling, plan, found);
  for (const std::string& change : changes) PrintLine(change);
  if (!cabling.AsPlanned()) {
    PrintLine("Cables: {} missing, {} extra, {} moved.", cabling.missing.size(),
              cabling.extra.size(), cabling.moved.size());
  } else {
    PrintLine(changes.empty() && cabling.replaced.empty() ? "The fabrics are the same."
                                                          : "The cabling is the same.");
  }
  PrintLine(routes ? Text(*routes) + "."
                   : "Routes are not compared: tables are missing or incomplete.");
  return exit_code;
}

}  // namespace mapperd::mapctl
