// What `exec --prove` must know of launchers' options. Pure.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd::prove {

// The index of the program in each part of the command line whose srun is at argv[srun]. It is an
// error if that cannot be told, or if an option leads the tasks' standard error away from srun's.
absl::StatusOr<std::vector<std::size_t>> SrunPrograms(const std::vector<std::string>& argv,
                                                      std::size_t srun);

// An error if one of `argv` makes Open MPI or Hydra lead the ranks' standard error away.
absl::Status CheckMpirunOptions(const std::vector<std::string>& argv);

}  // namespace mapperd::prove
