#include "tools/mapctl/doctor/examine.h"

#include <algorithm>
#include <filesystem>

#include "common/base/threads.h"
#include "common/rpc/api_messages.h"
#include "core/fabric/find.h"
#include "core/util/counting.h"
#include "proto/api.pb.h"
#include "tools/mapctl/preflight/lanes.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

absl::StatusOr<std::set<Guid>> MastersOf(const Map& map, const std::vector<std::string>& names) {
  std::set<Guid> masters;
  for (const std::string& name : names) {
    const auto ports = FindEndPorts(map.fabric, name, map.cluster);
    if (const absl::Status& error = ports.status(); !error.ok()) {
      return absl::Status(error.code(), "--master: " + std::string(error.message()));
    }
    for (const EndPort* port : *ports) masters.insert(port->guid);
  }
  return masters;
}

absl::StatusOr<std::vector<Evidence::Daemon>> DaemonsOf(const ApiClient& client) {
  ASSIGN_OR_RETURN(const auto nodes, client.GetNodes());
  std::vector<Evidence::Daemon> daemons;
  daemons.reserve(nodes.size());
  for (const NodeStatus& node : nodes) {
    daemons.push_back({node.name, node.is_live, node.role == Role::kCandidate});
  }
  return daemons;
}

// Adds what the daemon knows beyond its map, and returns its notes.
absl::StatusOr<std::vector<std::string>> AskDaemon(const Options& options, Evidence& evidence) {
  const Progress progress("asking the daemon");
  ASSIGN_OR_RETURN(const auto client, ConnectToRead(options));
  ASSIGN_OR_RETURN(const auto status, client.GetStatus());
  evidence.problems = ProblemsOf(status);
  std::vector<std::string> notes(status.notes().begin(), status.notes().end());
  if (status.mode() == v1::MODE_ROUTE && !status.installed() && options.tables.empty()) {
    notes.emplace_back("these are the map's routes, and the switches may hold others just now");
  }

  evidence.health = client.GetHealth();
  if (absl::IsUnimplemented(evidence.health.status())) {
    evidence.health = absl::UnimplementedError("the daemon is of an older release");
  } else if (evidence.health.ok() &&
             std::max({evidence.health->duplicates.size(), evidence.health->flaps.size(),
                       evidence.health->rises.size()}) >= kMaxHealthEntries) {
    notes.emplace_back("the daemon has more link faults than it can report; these are the worst");
  }
  evidence.daemons = DaemonsOf(client);
  return notes;
}

// If the daemon has no map, adds its problems to the error, since they say why.
absl::Status WithProblems(const absl::Status& error, const Evidence& evidence) {
  if (!absl::IsFailedPrecondition(error) || evidence.problems.empty()) return error;
  return absl::FailedPreconditionError("mapperd has no map to examine: " +
                                       Join(evidence.problems, "; ", &Problem::message));
}

}  // namespace

absl::StatusOr<Examination> Examine(const Options& options,
                                    const std::vector<std::string>& masters) {
  Evidence evidence;
  std::vector<std::string> notes;
  if (options.file.empty()) {
    ASSIGN_OR_RETURN(notes, AskDaemon(options, evidence));
  }

  absl::StatusOr<Source> source = LoadWithLanes(options, LoadSource);
  if (!source.ok()) return WithProblems(source.status(), evidence);
  ASSIGN_OR_RETURN(evidence.masters, MastersOf(source->map, masters));
  if (HasTables(source->map, options)) {
    evidence.tables = options.tables.empty() ? TableSource::kMap : TableSource::kFiles;
  }
  // Findings get copied into pages and tickets, so they name files without the user's folders.
  for (const auto& [node, path] : source->incomplete_files) {
    evidence.incomplete_files[node] = std::filesystem::path(path).filename();
  }
  evidence.duplicates = std::move(source->duplicates);

  const Progress progress("examining " + Pluralize(Count(source->map.fabric).links, "link"));
  Diagnosis diagnosis = Diagnose(source->map, evidence, ParallelForOnCores);
  return Examination{std::move(diagnosis), std::move(source->map), std::move(notes)};
}

}  // namespace mapperd::mapctl
