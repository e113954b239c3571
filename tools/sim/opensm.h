// The real OpenSM, on a node of a simulator.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "tools/sim/simulator.h"

namespace mapperd::test {

struct OpenSmOptions {
  std::string config;                              // The text of opensm.conf.
  std::filesystem::path library_path;              // Where a plug-in lies.
  std::map<std::string, std::string> environment;  // Such as MAPPERD_RUN_DIR.
  bool dumps = false;  // Writes what ibdmchk reads into directory(), at every sweep.
};

class OpenSm {
 public:
  // Returns at once: see WaitForSubnetUp. The simulator must outlive it.
  static absl::StatusOr<std::unique_ptr<OpenSm>> Start(Simulator& simulator, Guid node,
                                                       OpenSmOptions options = {});
  ~OpenSm();

  // Holds its settings, cache, log and dumps.
  const std::filesystem::path& directory() const { return scratch_.path(); }
  Process& process() { return *process_; }  // SIGHUP starts a heavy sweep.

  std::string Log() const;  // Of all its runs.
  int CountInLog(std::string_view text) const;
  // Wait until the log has said so `count` times in all, and fail early if OpenSM ends.
  absl::Status WaitForLog(std::string_view text, int count = 1, Duration deadline = kDeadline);
  absl::Status WaitForSubnetUp(int count = 1, Duration deadline = kDeadline);
  int subnet_ups() const;
  // Unlike the two above, these also count the plug-in's local sweeps.
  absl::Status WaitForSweeps(int count, Duration deadline = kDeadline);
  int sweeps() const;

  absl::Status Kill();
  // Kills it if it runs, and starts it with the same cache, and with new options if given.
  absl::Status Restart(std::optional<OpenSmOptions> options = std::nullopt);

  // What ibdmchk says of the latest dumps. Judge by the text.
  absl::StatusOr<std::string> RunIbdmchk() const;

 private:
  absl::Status WaitFor(const std::function<bool()>& condition, const std::string& what,
                       Duration deadline);
  OpenSm(Simulator& simulator, Guid node) : simulator_(simulator), node_(node) {}

  Simulator& simulator_;
  Guid node_;
  OpenSmOptions options_;
  ScratchDir scratch_;
  std::optional<Process> process_;
};

}  // namespace mapperd::test
