// Turns a user's command into one whose ranks each get their own host's settings.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mapclient_settings.h"

namespace mapperd::mapctl {

enum class Launcher { kNone, kOpenMpi, kHydra, kSrun };

struct Launch {
  std::vector<std::string> argv;
  std::map<std::string, std::string> environment;  // The whole of it.
  Launcher launcher = Launcher::kNone;             // kNone for a script or a plain program.
};

using JobSettings = std::shared_ptr<mapc_settings>;
absl::StatusOr<JobSettings> OpenJobSettings();  // Of this host and this process.

// The path of mapperd-rank, which lies beside this program.
absl::StatusOr<std::string> RankHook();

// What to run in place of `command`, which is not empty, given this process's environment. Open MPI
// and Hydra put the words of `hook` before each rank's program; srun runs the first alone, as its
// task prolog. A script gets this host's settings, and the hook for any Open MPI or srun inside it.
absl::StatusOr<Launch> PlanLaunch(std::vector<std::string> command,
                                  const std::vector<std::string>& hook);

// Becomes the launch, so that signals and the exit status are its own. If that cannot be, it says
// why and ends the process with 127 or 126, as a shell does.
[[noreturn]] void Become(Launch launch);

}  // namespace mapperd::mapctl
