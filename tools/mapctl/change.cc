// mapctl drain, undrain, freeze, thaw, rebalance and rollback.
#include <algorithm>
#include <span>

#include "mapperd/fabric/hosts.h"
#include "mapperd/host/run_dir.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

absl::Status AddLink(const Map& map, const std::string& name, Change& change) {
  const absl::StatusOr<PortId> port = FindPort(map.fabric, name, map.cluster);
  if (port.ok()) change.links.push_back(*port);
  return port.status();
}

absl::Status AddSwitch(const Map& map, const std::string& name, Change& change) {
  const absl::StatusOr<const Node*> node = FindNode(map.fabric, name, map.cluster);
  if (!node.ok()) return node.status();
  if (!(*node)->IsSwitch()) return WrongCall(fmt::format("{0} is no switch; say `host {0}`", name));
  change.nodes.push_back((*node)->guid);
  return absl::OkStatus();
}

absl::Status AddHost(const Map& map, const std::string& name, Change& change) {
  const auto ports = FindEndPorts(map.fabric, name, map.cluster);
  if (!ports.ok()) return ports.status();
  if (ports->front()->role == EndPort::Role::kSwitch) {
    return WrongCall(fmt::format("{0} is no host; say `switch {0}`", name));
  }
  std::set<Guid> adapters;
  for (const EndPort* end : *ports) adapters.insert(end->id.node);
  const auto on_them = [&](const EndPort& end) { return adapters.contains(end.id.node); };
  if (std::ranges::count_if(map.fabric.end_ports(), on_them) > std::ssize(*ports)) {
    return WrongCall(fmt::format("{0} is one port of an adapter; say `link {0}`", name));
  }
  change.nodes.insert(change.nodes.end(), adapters.begin(), adapters.end());
  return absl::OkStatus();
}

using Adder = absl::Status (*)(const Map&, const std::string&, Change&);

Adder AdderFor(std::span<const std::string> words) {
  if (words.size() < 2) return nullptr;
  if (words[0] == "link") return AddLink;
  if (words[0] == "switch") return AddSwitch;
  return words[0] == "host" ? AddHost : nullptr;
}

absl::Status AddTargets(const Client& client, std::span<const std::string> words, Change& change) {
  const absl::StatusOr<Map> map = client.GetMap();
  if (!map.ok()) return map.status();
  for (const std::string& name : words.subspan(1)) {
    if (absl::Status status = AdderFor(words)(*map, name, change); !status.ok()) return status;
  }
  return absl::OkStatus();
}

Json OutcomeJson(const Outcome& outcome, bool dry_run, Json installed) {
  return Json::Object{{"epoch", Raw(outcome.epoch)},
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

void Print(const Outcome& outcome, bool dry_run) {
  if (!outcome.changed) return PrintLine("Nothing to change: epoch {} stays.", Raw(outcome.epoch));
  PrintLine(dry_run ? "Dry run: nothing has changed. This is what would happen."
                    : fmt::format("Committed epoch {}.", Raw(outcome.epoch)));
  TextTable table;
  table.Add("Routes", fmt::format("{} between hosts move", outcome.routes.moved));
  table.Add("Tables", fmt::format("{} in {}", Counted(outcome.entries, "entry", "entries"),
                                  Counted(outcome.waves, "wave")));
  if (outcome.paused > 0) {
    table.Add("PAUSED", fmt::format("{} of working routes, blank meanwhile",
                                    Counted(outcome.paused, "entry", "entries")));
  }
  if (outcome.balance_before > 0 || outcome.balance_after > 0) {
    table.Add("Balance", fmt::format("{:.3f} before, {:.3f} after", outcome.balance_before,
                                     outcome.balance_after));
  }
  table.Print();
}

}  // namespace

Result RunChange(Change::Kind kind, const Options& options) {
  Change change{.kind = kind, .dry_run = options.dry_run, .force = options.force};
  const bool drains = kind == Change::Kind::kDrain || kind == Change::Kind::kUndrain;
  if (drains && !AdderFor(options.words)) {
    return WrongCall("say what: `link NODE:PORT`, `switch NAME` or `host NAME`");
  }
  if (kind == Change::Kind::kRollback) {
    const std::optional<Epoch> epoch = ParseEpoch(options.words[0]);
    if (!epoch) return WrongCall(options.words[0] + " is no epoch; `mapctl history` lists them");
    change.epoch = *epoch;
  }
  const Client::Deadline deadline = DeadlineOf(options);
  const auto client = Client::Connect(RunDir(), Client::Role::kAdmin, deadline);
  if (!client.ok()) return client.status();
  if (drains) {
    if (absl::Status status = AddTargets(*client, options.words, change); !status.ok())
      return status;
  }
  const absl::StatusOr<Outcome> outcome = client->Apply(change);
  if (!outcome.ok()) return outcome.status();

  if (!options.json) Print(*outcome, options.dry_run);
  const bool waits = options.wait && !options.dry_run;
  absl::Status waited = waits ? AwaitInstalled(outcome->epoch, deadline) : absl::OkStatus();
  if (options.json) {
    PrintJson(OutcomeJson(*outcome, options.dry_run, waits ? Json(waited.ok()) : Json()));
  } else if (waits && waited.ok()) {
    PrintLine("Installed.");
  }
  if (!waited.ok()) return waited;
  return Verdict::kFine;
}

}  // namespace mapperd::mapctl
