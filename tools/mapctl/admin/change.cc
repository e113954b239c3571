// mapctl drain, undrain, freeze, thaw, rebalance and rollback.
#include <algorithm>
#include <span>

#include "common/base/run_dir.h"
#include "core/fabric/find.h"
#include "core/util/counting.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

absl::Status AddLink(const Map& map, const std::string& name, AdminChange& change) {
  ASSIGN_OR_RETURN(const PortId port, FindPort(map.fabric, name, map.cluster));
  change.links.push_back(port);
  return absl::OkStatus();
}

absl::Status AddSwitch(const Map& map, const std::string& name, AdminChange& change) {
  ASSIGN_OR_RETURN(const auto ports,
                   FindEndPorts(map.fabric, PreferredKind::kSwitch, name, map.cluster));
  if (ports.front()->role != EndPort::Role::kSwitch) {
    return UsageError(fmt::format("{0} is not a switch; say `host {0}`", name));
  }
  change.nodes.push_back(ports.front()->id.node);
  return absl::OkStatus();
}

absl::Status AddHost(const Map& map, const std::string& name, AdminChange& change) {
  ASSIGN_OR_RETURN(const auto ports,
                   FindEndPorts(map.fabric, PreferredKind::kHost, name, map.cluster));
  if (ports.front()->role == EndPort::Role::kSwitch) {
    return UsageError(fmt::format("{0} is not a host; say `switch {0}`", name));
  }
  std::set<Guid> adapters;
  for (const EndPort* end : ports) adapters.insert(end->id.node);
  const auto on_them = [&](const EndPort& end) { return adapters.contains(end.id.node); };
  if (std::ranges::count_if(map.fabric.end_ports(), on_them) > std::ssize(ports)) {
    return UsageError(fmt::format("{0} is one port of an adapter; say `link {0}`", name));
  }
  change.nodes.insert(change.nodes.end(), adapters.begin(), adapters.end());
  return absl::OkStatus();
}

absl::Status AddTargets(const ApiClient& client, std::span<const std::string> words,
                        AdminChange& change) {
  ASSIGN_OR_RETURN(const Map map, client.GetMap());
  const auto add = words[0] == "link" ? AddLink : words[0] == "switch" ? AddSwitch : AddHost;
  for (const std::string& name : words.subspan(1)) RETURN_IF_ERROR(add(map, name, change));
  return absl::OkStatus();
}

Json OutcomeJson(const ChangeOutcome& outcome, bool dry_run, Json installed) {
  return {{"epoch", Raw(outcome.epoch)},
          {"changed", outcome.changed},
          {"dry_run", dry_run},
          {"installed", std::move(installed)},
          {"routes", ToJson(outcome.routes)},
          {"waves", outcome.waves},
          {"entries", outcome.entries},
          {"paused", outcome.paused},
          {"balance_before", outcome.balance_before},
          {"balance_after", outcome.balance_after}};
}

void Print(const ChangeOutcome& outcome, bool dry_run) {
  if (!outcome.changed) return PrintLine("Nothing to change: epoch {} stays.", Raw(outcome.epoch));
  PrintLine(dry_run ? "Dry run: nothing has changed. This is what would happen."
                    : fmt::format("Committed epoch {}.", Raw(outcome.epoch)));
  TextTable table;
  table.Add("Routes", fmt::format("{} between hosts move", outcome.routes.moved));
  table.Add("Tables", fmt::format("{} in {}", Counted(outcome.entries, "entry", "entries"),
                                  Counted(outcome.waves, "wave")));
  if (outcome.paused > 0) {
    table.Add(Styled(Style::kWarning, "PAUSED"),
              fmt::format("{} of working routes blanked during the change",
                          Counted(outcome.paused, "entry", "entries")));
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
    RETURN_IF_ERROR(AddTargets(client, options.words, change));
  }
  ASSIGN_OR_RETURN(const ChangeOutcome outcome, client.Apply(change));

  if (!options.json) Print(outcome, options.dry_run);
  const bool waits = options.wait && !options.dry_run;
  absl::Status waited = waits ? AwaitInstalled(outcome.epoch, deadline) : absl::OkStatus();
  if (options.json) {
    PrintJson(OutcomeJson(outcome, options.dry_run, waits ? Json(waited.ok()) : Json()));
  } else if (waits && waited.ok()) {
    PrintStyled({{Style::kGood, "Installed."}});
  }
  if (!waited.ok()) return waited;
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
