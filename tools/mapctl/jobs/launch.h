// Turns a user's command into one whose ranks each get their own host's settings.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd::mapctl {

enum class Launcher { kNone, kOpenMpi, kHydra, kSrun };

struct Launch {
  std::vector<std::string> argv;
  std::map<std::string, std::string> environment;  // The whole of it.
  Launcher launcher = Launcher::kNone;             // kNone for a script or a plain program.
  std::string hook;                                // The path of mapperd-rank.
};

// Returns what to run in place of `command`, given this process's environment. Open MPI and Hydra
// run the hook in front of each rank's program, and srun runs it as its task prolog. A script or a
// plain program gets this host's settings, and the hook for any Open MPI or srun that it starts.
absl::StatusOr<Launch> PlanLaunch(std::vector<std::string> command);

}  // namespace mapperd::mapctl
