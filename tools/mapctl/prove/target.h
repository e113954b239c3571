// Parses the JOB argument of `mapctl prove`, and the output of squeue and qstat. Pure.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd::prove {

struct Target {
  enum class Kind { kProcess, kSlurm, kGridEngine };
  friend bool operator==(const Target&, const Target&) = default;

  Kind kind = Kind::kProcess;
  int id = 0;
  std::optional<int> task;  // Of an array job.
};

// Returns every target that `text` may mean: one target for "pid:7", "slurm:7", "slurm:7_2",
// "sge:7", "sge:7.2", "7_2" or "7.2", three for "7", and none for anything else.
std::vector<Target> Meanings(std::string_view text);
std::string ToString(const Target& target);  // With its prefix.

struct Job {
  Target target;  // As its processes know it: a task of a Slurm array has its own job id.
  std::string owner;
  std::set<std::string> hosts;  // From Slurm, one list such as "node[01-16]".
};

inline constexpr char kSqueueFormat[] = "%A %u %N";
// Finds the running job in the output of squeue, or of `qstat -g t -xml`. NotFound if there is
// none, and InvalidArgument for an array with no task named.
absl::StatusOr<Job> ParseSqueue(std::string_view text, const Target& target);
absl::StatusOr<Job> ParseQstat(std::string_view xml, const Target& target);

// The variables by which a scheduler marks each process of `job`.
std::map<std::string, std::string> MarksOf(const Target& job);

}  // namespace mapperd::prove
