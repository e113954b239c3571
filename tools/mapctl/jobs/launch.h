// Rewrites a user's command so that each of its ranks gets the settings of its own host.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/subprocess.h"

namespace mapperd::mapctl {

enum class Launcher { kNone, kOpenMpi, kHydra, kSrun };

struct Launch : Invocation {
  Launcher launcher = Launcher::kNone;  // kNone for a script or a plain program.
  std::string hook;                     // The path of mapperd-rank.
};

// Returns what to run in place of `command`, given this process's environment. Open MPI and Hydra
// run the hook in front of each rank's program, and srun runs it as its task prolog. A script or a
// plain program gets this host's settings, and the hook for any Open MPI or srun that it starts.
absl::StatusOr<Launch> PlanLaunch(std::vector<std::string> command);

}  // namespace mapperd::mapctl
