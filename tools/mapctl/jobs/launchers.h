// What `mapctl exec` must know about the options of Hydra, srun and mpirun. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd::mapctl {

// Whether `word` is in `list`, whose words are separated by single spaces.
bool IsOneOf(std::string_view word, std::string_view list);

// Returns how many of the words after Hydra's `option` belong to it, or nothing if that is unknown.
// `next` is the word after the option.
std::optional<std::size_t> HydraArity(std::string_view option, std::string_view next);

// Returns the index of the program in each ":"-separated part of the srun command that starts at
// argv[srun]. Fails if the program cannot be identified, or if an option redirects the tasks'
// standard error away from srun's.
absl::StatusOr<std::vector<std::size_t>> SrunPrograms(const std::vector<std::string>& argv,
                                                      std::size_t srun);

// Fails if an option in `argv` makes Open MPI or Hydra redirect the ranks' standard error.
absl::Status CheckMpirunOptions(const std::vector<std::string>& argv);

}  // namespace mapperd::mapctl
