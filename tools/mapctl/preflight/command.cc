// mapctl preflight: gathers the facts that JudgeHandover() needs, and prints its verdict.
#include <algorithm>
#include <filesystem>

#include "common/base/files.h"
#include "common/base/subprocess.h"
#include "common/base/threads.h"
#include "common/config/settings.h"
#include "core/fabric/host_report.h"
#include "core/handover/judge.h"
#include "core/verify/verifier.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/preflight/lanes.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using Action = HandoverVerdict::Action;

// Returns the line "OpenSM 3.3.23" of `opensm --version`, or nothing if OpenSM is not installed.
std::string InstalledOpenSm() {
  for (const char* program : {"opensm", "/usr/sbin/opensm"}) {
    const std::string output =
        RunAndCapture({{program, "--version"}, OwnEnvironment()}, std::chrono::seconds(5)).output;
    const std::size_t at = output.find("OpenSM ");
    if (at != std::string::npos) return output.substr(at, output.find('\n', at) - at);
  }
  return "";
}

// The ports of the master SM's node that are on other subnets. They do not count once the drop-in
// of docs/deploying.md has given the master its own settings file.
std::optional<std::vector<Guid>> OtherSubnets(const Fabric& fabric) {
  const SubnetManager* master = fabric.FindMaster();
  const EndPort* end = master ? fabric.FindEndPort(master->port) : nullptr;
  if (!end) return std::nullopt;
  std::vector<Guid> ports;
  std::error_code unreadable;
  if (std::filesystem::exists(
          fmt::format("/etc/systemd/system/opensm@{}.service.d/mapperd.conf", ToString(end->guid)),
          unreadable)) {
    return ports;
  }
  const auto& report = fabric.Find(end->id.node)->reported.host;
  if (!report) return std::nullopt;
  for (const HostReport::Port& port : report->ports) {
    // Only an Active InfiniBand port has a prefix. A port from `port_guids` has no device.
    const bool is_in_use = port.subnet_prefix != 0 || port.device.empty();
    if (is_in_use && !fabric.FindEndPort(port.guid)) ports.push_back(port.guid);
  }
  return ports;
}

absl::StatusOr<HandoverFacts> GatherFacts(const Map& map, const PreflightOptions& options) {
  HandoverFacts facts{.lanes = map.lane_check,
                      .is_discovered = map.epoch != Epoch{},
                      .knows_virtual_ports = map.knows_virtual_ports,
                      .opensm_version = options.opensm_version,
                      .other_subnets = OtherSubnets(map.fabric)};
  // A file may come from another site, so this node's OpenSM says nothing about it.
  if (facts.opensm_version.empty() && options.file.empty()) {
    facts.opensm_version = InstalledOpenSm();
  }
  // A map of route mode holds mapperd's routes, which the switches may not have.
  if (HasTables(map, options) && map.mode == Mode::kObserve) {
    const Progress progress("verifying the switches' tables");
    facts.tables = Verify(map.fabric, map.routing.routes, ParallelForOnCores);
  }
  if (!options.config.empty()) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(options.config, kMaxSettingsBytes));
    ASSIGN_OR_RETURN(const Settings settings, ParseSettings(options.config, text));
    facts.take_over_adaptive = settings.take_over_adaptive;
    facts.take_over_unsupported = settings.take_over_unsupported;
  }
  return facts;
}

ExitCode ExitCodeOf(const HandoverVerdict& verdict) {
  if (!verdict.obstacles.empty()) return ExitCode::kFinding;
  return verdict.unchecked.empty() ? ExitCode::kOk : ExitCode::kUnproven;
}

Json VerdictJson(const Map& map, const HandoverFacts& facts, const HandoverVerdict& verdict) {
  const auto node = [&](Guid guid) {
    return Json{{"guid", guid}, {"name", DisplayName(map.fabric, guid)}};
  };
  const auto obstacle = [&](const HandoverVerdict::Obstacle& it) {
    return Json{{"check", ToString(it.check)},
                {"summary", it.summary},
                {"next_step", it.next_step},
                {"nodes", ArrayOf(it.nodes, node)}};
  };
  const auto gap = [](const HandoverVerdict::Gap& it) {
    return Json{{"check", ToString(it.check)}, {"reason", it.reason}};
  };
  return {{"ok", ExitCodeOf(verdict) == ExitCode::kOk},
          {"epoch", Raw(map.epoch)},
          {"opensm_version", TextOrNull(facts.opensm_version)},
          {"action", ToString(verdict.action)},
          {"obstacles", ArrayOf(verdict.obstacles, obstacle)},
          {"warnings", ArrayOf(verdict.warnings, obstacle)},
          {"unchecked", ArrayOf(verdict.unchecked, gap)}};
}

std::string_view DescribeAction(const HandoverVerdict& verdict) {
  const auto is_of_other_subnets = [](const HandoverVerdict::Obstacle& obstacle) {
    return obstacle.check == HandoverVerdict::Check::kOtherSubnets;
  };
  const auto is_unproven = [&](const HandoverVerdict::Obstacle& obstacle) {
    return obstacle.check == HandoverVerdict::Check::kLanes &&
           std::ranges::count(verdict.unchecked, obstacle.check, &HandoverVerdict::Gap::check) > 0;
  };
  switch (verdict.action) {
    case Action::kKeepRoutes:
      return "would keep every working route between hosts";
    case Action::kRouteFromScratch:
      return "would compute all routes, since no route between hosts works";
    case Action::kReplaceRoutes:
      return "would replace the routes";
    case Action::kRefuse:
      if (std::ranges::all_of(verdict.obstacles, is_unproven)) return "may be refused";
      // Route mode refuses the other subnets' OpenSMs, and not this one.
      return std::ranges::all_of(verdict.obstacles, is_of_other_subnets)
                 ? "would reach other subnets too"
                 : "would be refused";
    case Action::kUnknown:
      break;
  }
  return "depends on the switches' tables";
}

// What would give the facts that were missing.
std::string_view HowToCheckAll(const Map& map, const HandoverFacts& facts,
                               const HandoverVerdict& verdict) {
  if (map.mode == Mode::kRoute) {
    return "In route mode, `mapctl status` says whether the hand-over is complete";
  }
  if (!facts.is_discovered && !facts.tables) {
    return "Add the output of dump_fts with --tables. Only a daemon in observe mode on OpenSM's "
           "node can check the rest";
  }
  if (facts.is_discovered && verdict.unchecked[0].check == HandoverVerdict::Check::kOtherSubnets) {
    return "Run a daemon on the master subnet manager's node. If one runs there, libibverbs shows "
           "it no port: list the node's ports in its setting port_guids";
  }
  return "Run preflight with a daemon in observe mode on OpenSM's node, once that daemon has read "
         "every switch's table";
}

void PrintVerdict(const Map& map, const HandoverFacts& facts, const HandoverVerdict& verdict) {
  TextTable table;
  table.Add("Fabric", Text(Count(map.fabric)));
  table.Add("OpenSM", facts.opensm_version.empty() ? "unknown, so taken to be upstream's 3.3"
                                                   : facts.opensm_version);
  table.Add("Hand-over", DescribeAction(verdict));
  if (map.mode == Mode::kRoute)
    table.Add("Note",
              "this map is of route mode: it holds mapperd's routes, not those that it found");
  for (const HandoverVerdict::Gap& gap : verdict.unchecked) {
    table.Add("Not checked", fmt::format("{}: {}", ToString(gap.check), gap.reason));
  }
  table.Print();
  const auto print = [](const Styled& heading, const HandoverVerdict::Obstacle& obstacle) {
    PrintLine();
    PrintStyled({heading, " ", ToString(obstacle.check)});
    PrintLine("  {}", obstacle.summary);
    PrintStyled({{Style::kStrong, "  Next: "}, obstacle.next_step, "."});
  };
  for (const auto& obstacle : verdict.obstacles) print({Style::kBad, "OBSTACLE"}, obstacle);
  for (const auto& warning : verdict.warnings) print({Style::kWarning, "WARNING"}, warning);
  if (!verdict.obstacles.empty()) return;
  PrintLine();
  PrintStyled({verdict.unchecked.empty()
                   ? Styled(Style::kGood, "Nothing stands in the way.")
                   : Styled(Style::kWarning, "No obstacle found, but not all was checked.")});
  if (verdict.unchecked.empty()) return;
  PrintStyled({{Style::kStrong, "  Next: "}, HowToCheckAll(map, facts, verdict), "."});
}

}  // namespace

Result RunPreflight(const PreflightOptions& options) {
  const std::string& version = options.opensm_version;
  if (!version.empty() && !ParseOpenSmVersion(version)) {
    return UsageError("--opensm-version takes a version, such as 3.3.23");
  }
  ASSIGN_OR_RETURN(const Source source, LoadWithLanes(options, LoadSource));
  const Map& map = source.map;
  ASSIGN_OR_RETURN(const HandoverFacts facts, GatherFacts(map, options));
  const HandoverVerdict verdict = JudgeHandover(map.fabric, facts);
  options.json ? PrintJson(VerdictJson(map, facts, verdict)) : PrintVerdict(map, facts, verdict);
  return ExitCodeOf(verdict);
}

}  // namespace mapperd::mapctl
