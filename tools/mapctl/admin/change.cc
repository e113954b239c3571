// mapctl drain, undrain, freeze, thaw, rebalance and rollback.
#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "common/base/run_dir.h"
#include "core/fabric/find.h"
#include "core/fabric/labels.h"
#include "core/util/counting.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

// Adds to `change` the drain that `name` gives by GUID, even if the map has forgotten it.
// Returns whether there is such a drain.
bool AddForgottenDrain(const Map& map, std::string_view kind, const std::string& name,
                       AdminChange& change) {
  const auto is_named = [&](Guid node, const std::string& suffix) {
    return absl::EqualsIgnoreCase(name, ToString(node) + suffix);
  };
  for (const PortId link : map.policy.drained_links) {
    const std::string port = std::to_string(Raw(link.port));
    if (kind == "link" &&
        (is_named(link.node, ":" + port) || is_named(link.node, " port " + port))) {
      change.links.push_back(link);
      return true;
    }
  }
  for (const Guid node : map.policy.drained_nodes) {
    if (kind != "link" && !map.fabric.Find(node) && is_named(node, "")) {
      change.nodes.push_back(node);
      return true;
    }
  }
  return false;
}

// The map no longer has the name of a node that it has forgotten, so this adds their GUIDs.
absl::Status WithForgottenDrains(const absl::Status& error, const Map& map) {
  std::vector<std::string> forgotten;
  for (const Guid node : map.policy.drained_nodes) {
    if (!map.fabric.Find(node)) forgotten.push_back(ToString(node));
  }
  for (const PortId link : map.policy.drained_links) {
    if (map.fabric.Find(link.node)) continue;
    forgotten.push_back(fmt::format("{}:{}", ToString(link.node), Raw(link.port)));
  }
  if (!absl::IsNotFound(error) || forgotten.empty()) return error;
  return absl::NotFoundError(
      fmt::format("{}\nThese are drained, but have left the map and go only by GUID: {}",
                  std::string(error.message()), ListSome(forgotten)));
}

// Adds the link, switch or host `name` to `change`. `kind` says which of them the user meant.
absl::Status AddTarget(const Map& map, std::string_view kind, const std::string& name,
                       AdminChange& change) {
  if (change.kind == AdminChange::Kind::kUndrain && AddForgottenDrain(map, kind, name, change)) {
    return absl::OkStatus();
  }
  if (kind == "link") {
    ASSIGN_OR_RETURN(const PortId port, FindPort(map.fabric, name, map.cluster));
    change.links.push_back(port);
    return absl::OkStatus();
  }
  const PreferredKind preferred = kind == "switch" ? PreferredKind::kSwitch : PreferredKind::kHost;
  ASSIGN_OR_RETURN(const auto ports, FindEndPorts(map.fabric, preferred, name, map.cluster));
  const bool is_switch = ports.front()->role == EndPort::Role::kSwitch;
  if (kind == "switch") {
    if (!is_switch) return UsageError(fmt::format("{0} is not a switch; say `host {0}`", name));
    change.nodes.push_back(ports.front()->id.node);
    return absl::OkStatus();
  }
  if (is_switch) return UsageError(fmt::format("{0} is not a host; say `switch {0}`", name));
  std::set<Guid> adapters;
  for (const EndPort* end : ports) adapters.insert(end->id.node);
  const auto on_them = [&](const EndPort& end) { return adapters.contains(end.id.node); };
  if (std::ranges::count_if(map.fabric.end_ports(), on_them) > std::ssize(ports)) {
    return UsageError(fmt::format("{0} is one port of an adapter; say `link {0}`", name));
  }
  change.nodes.insert(change.nodes.end(), adapters.begin(), adapters.end());
  return absl::OkStatus();
}

void PrintOutcome(const ChangeOutcome& outcome, bool dry_run) {
  if (!outcome.changed) return PrintLine("Nothing to change: epoch {} stays.", Raw(outcome.epoch));
  PrintLine(dry_run ? "Dry run: nothing has changed. This is what would happen."
                    : fmt::format("Committed epoch {}.", Raw(outcome.epoch)));
  TextTable table;
  table.Add("Routes", fmt::format("{} between hosts move", WithCommas(outcome.routes.moved)));
  table.Add("Tables", fmt::format("{} in {}", Pluralize(outcome.entries, "entry", "entries"),
                                  Pluralize(outcome.waves, "wave")));
  if (outcome.paused > 0) {
    table.Add(Styled(Style::kWarning, "PAUSED"),
              fmt::format("{} of working routes blanked during the change",
                          Pluralize(outcome.paused, "entry", "entries")));
  }
  if (outcome.balance_before > 0 || outcome.balance_after > 0) {
    table.Add("Balance", fmt::format("{:.3f} before, {:.3f} after", outcome.balance_before,
                                     outcome.balance_after));
  }
  table.Print();
}

}  // namespace

Result RunChange(AdminChange::Kind kind, const ChangeOptions& options) {
  AdminChange change{.kind = kind, .dry_run = options.dry_run, .force = options.force};
  if (kind == AdminChange::Kind::kRollback) {
    const std::optional<Epoch> epoch = ParseEpoch(options.words[0]);
    if (!epoch)
      return UsageError(options.words[0] + " is not an epoch; `mapctl history` lists them");
    change.epoch = *epoch;
  }
  const Progress progress("waiting for the daemon to work out the change");
  const ApiClient::Deadline deadline = DeadlineOf(options);
  ASSIGN_OR_RETURN(const auto client,
                   ApiClient::Connect(RunDir(), ApiClient::Role::kAdmin, deadline));
  if (kind == AdminChange::Kind::kDrain || kind == AdminChange::Kind::kUndrain) {
    ASSIGN_OR_RETURN(const Map map, client.GetMap());
    for (const std::string& name : std::span(options.words).subspan(1)) {
      const absl::Status added = AddTarget(map, options.words[0], name, change);
      RETURN_IF_ERROR(kind == AdminChange::Kind::kUndrain ? WithForgottenDrains(added, map)
                                                          : added);
    }
  }
  ASSIGN_OR_RETURN(const ChangeOutcome outcome, client.Apply(change));

  if (!options.json) PrintOutcome(outcome, options.dry_run);
  const bool waits = options.wait && !options.dry_run;
  const absl::Status waited = waits ? AwaitInstalled(outcome.epoch, deadline) : absl::OkStatus();
  if (options.json) {
    PrintJson(
        With(JSON_OF(outcome, epoch, changed, routes, waves, entries, paused, balance_before,
                     balance_after),
             {{"dry_run", options.dry_run}, {"installed", waits ? Json(waited.ok()) : Json()}}));
  } else if (waits && waited.ok()) {
    PrintStyled({{Style::kGood, "Installed."}});
  } else if (outcome.changed && !options.wait && !options.dry_run) {
    PrintLine("The switches may not hold it yet. `mapctl status --wait` waits until they do.");
  }
  RETURN_IF_ERROR(waited);
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
