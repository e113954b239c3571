// mapctl's commands and their options. cli/syntax.cc gives each command its name and syntax, and
// docs/mapctl.md describes them for users.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/fabric/admin_change.h"
#include "core/util/status_macros.h"

namespace mapperd::mapctl {

// The options that many commands share. A command with options of its own derives from this.
struct Options {
  virtual ~Options() = default;

  std::vector<std::string> words;  // The positional arguments.
  bool json = false;
  std::string file;
  std::vector<std::string> tables;
  std::string node_name_map;
  bool wait = false;
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
};

// The exit status of a command that ran to its end. A command that fails returns an error instead.
// main() prints the error and exits with 1, or with 2 for a UsageError.
enum class ExitCode { kOk = 0, kFinding = 1, kUnproven = 3 };
using Result = absl::StatusOr<ExitCode>;

inline absl::Status UsageError(const std::string& message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload("usage-error", {});
  return status;
}
inline bool IsUsageError(const absl::Status& status) {
  return status.GetPayload("usage-error").has_value();
}
// Turns any error into a UsageError, for a result that depends only on what the user typed.
template <typename T>
absl::StatusOr<T> OrUsageError(absl::StatusOr<T> result) {
  return result.ok() ? std::move(result) : UsageError(std::string(result.status().message()));
}

// inspect/: commands that read the map.
struct HistoryOptions : Options {
  std::optional<int> count;
};
struct PlanOptions : Options {
  std::string lfts, save;
};
Result RunStatus(const Options& options);
Result RunNodes(const Options& options);
Result RunHosts(const Options& options);
Result RunLinks(const Options& options);
Result RunRoute(const Options& options);
Result RunHistory(const HistoryOptions& options);
Result RunWatch(const HistoryOptions& options);
Result RunDiff(const Options& options);
Result RunVerify(const Options& options);
Result RunPlan(const PlanOptions& options);

// peers/: commands that may ask a peer cluster.
struct HostsOptions : Options {
  std::optional<std::string> cluster;
};
Result RunAnyHosts(const HostsOptions& options);  // Calls RunHosts for this cluster's hosts.
Result RunPeers(const Options& options);
Result RunReach(const Options& options);
Result RunNames(const Options& options);

// doctor/, preflight/, draw/ and export/.
struct PreflightOptions : Options {
  std::string config, opensm_version;
};
struct DoctorOptions : Options {
  std::vector<std::string> masters;
  bool all = false;
};
struct DrawOptions : Options {
  std::string output;
  std::vector<std::string> route;
};
struct ExportOptions : Options {
  std::string output, rail;
  std::optional<std::string> hosts;
  std::vector<int> block_sizes;
};
Result RunDoctor(const DoctorOptions& options);
Result RunPreflight(const PreflightOptions& options);
Result RunDraw(const DrawOptions& options);
Result RunExport(const ExportOptions& options);
Result RunSave(const Options& options);
Result RunGenerate(const Options& options);

// jobs/: commands that place and start jobs.
struct ExecOptions : Options {
  bool prove = false;
};
struct HostfileOptions : Options {
  std::optional<std::string> hosts;
  std::string format = "openmpi";
  std::string names = "given";
};
struct PickOptions : Options {
  std::optional<std::string> near, from;
};
Result RunEnv(const Options& options);
Result RunExec(const ExecOptions& options);  // Calls RunExecAndProve for --prove.
Result RunHostfile(const HostfileOptions& options);
Result RunPick(const PickOptions& options);

// prove/: commands that show which network carried a job's bytes.
struct ProveOptions : Options {
  std::chrono::milliseconds watch = std::chrono::seconds(1);
  std::string remote_shell;
};
Result RunProve(const ProveOptions& options);
Result RunExecAndProve(const Options& options);
// The hidden commands that `prove` runs on each host, and `exec --prove` around each rank. Their
// arguments are not parsed.
Result RunProveHost(const std::vector<std::string>& words);
Result RunProveRank(const std::vector<std::string>& words);

// admin/: commands that change routes, or set up a cluster.
struct ChangeOptions : Options {
  bool dry_run = false;
  bool force = false;
};
struct SetupOptions : Options {
  std::vector<std::string> candidates, etcd;
  std::string mode = "observe";
  int days = 3650;
  std::string authority_step;
};
Result RunChange(AdminChange::Kind kind, const ChangeOptions& options);
Result RunInit(const SetupOptions& options);
Result RunRenew(const SetupOptions& options);

}  // namespace mapperd::mapctl
