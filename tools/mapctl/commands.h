// mapctl's commands. docs/mapctl.md describes each.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"

namespace mapperd::mapctl {

// The command line. Each command reads the members that it offers as options.
struct Options {
  std::vector<std::string> words;  // The arguments that are not options.
  bool json = false;
  std::string file;
  std::vector<std::string> tables;
  std::string node_name_map;
  std::optional<std::string> cluster;
  bool wait = false;
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  std::optional<int> count;
  std::string lfts;
  std::string save;
  bool dry_run = false;
  bool force = false;
  std::vector<std::string> candidates;
  std::vector<std::string> etcd;
  std::string mode = "observe";
  int days = 3650;
  std::string authority_step;
  std::vector<std::string> command;  // What follows `exec ... --`.
  std::optional<std::string> hosts;
  std::string format = "openmpi";
  std::string names = "given";
  bool prove = false;
  std::chrono::milliseconds watch = std::chrono::seconds(1);
  std::string remote_shell;
  std::optional<std::string> near;
  std::optional<std::string> from;
  std::vector<std::string> masters;
  bool all = false;
  std::string rail;
  std::vector<int> block_sizes;
  std::vector<std::string> route;
  std::string output;
};

// How a command that ran ends, as the exit status. One that fails returns an error instead, which
// is a message and status 1, or status 2 for a WrongCall.
enum class Verdict { kFine = 0, kFinding = 1, kUnproven = 3 };
using Result = absl::StatusOr<Verdict>;

inline absl::Status WrongCall(const std::string& message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload("wrong-call", {});
  return status;
}
inline bool IsWrongCall(const absl::Status& status) {
  return status.GetPayload("wrong-call").has_value();
}

Result RunStatus(const Options& options);
Result RunWatch(const Options& options);
Result RunNodes(const Options& options);
Result RunNames(const Options& options);
Result RunHosts(const Options& options);
Result RunAnyHosts(const Options& options);  // RunHosts, unless they are a peer's.
Result RunPeers(const Options& options);
Result RunReach(const Options& options);
Result RunLinks(const Options& options);
Result RunRoute(const Options& options);
Result RunVerify(const Options& options);
Result RunPlan(const Options& options);
Result RunSave(const Options& options);
Result RunGenerate(const Options& options);
Result RunHistory(const Options& options);
Result RunDiff(const Options& options);
Result RunDoctor(const Options& options);
Result RunDraw(const Options& options);
Result RunExport(const Options& options);
Result RunEnv(const Options& options);
Result RunExec(const Options& options);
Result RunHostfile(const Options& options);
Result RunProve(const Options& options);
// These two are what a proof runs on other hosts. They get their words unparsed.
Result RunProveHost(const std::vector<std::string>& words);
Result RunProveRank(const std::vector<std::string>& words);
Result RunPick(const Options& options);
Result RunChange(AdminChange::Kind kind, const Options& options);
Result RunInit(const Options& options);
Result RunRenew(const Options& options);

}  // namespace mapperd::mapctl
