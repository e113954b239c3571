// Finds a scheduler's job, and runs a JobMonitor on each of its hosts with the caller's own rights.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "tools/mapctl/prove/evidence.h"
#include "tools/mapctl/prove/target.h"

namespace mapperd::prove {

struct CollectOptions {
  std::chrono::milliseconds watch;
  std::chrono::milliseconds timeout;      // For each command, in addition to `watch`.
  std::vector<std::string> remote_shell;  // If set, no other way to a host is tried.
};

// Whether this host is set up to ask that scheduler.
bool HasScheduler(Target::Kind kind);

// Returns the job with its host list expanded. Errors are as for ParseSqueue, or Unavailable.
absl::StatusOr<Job> FindJob(const Target& target, std::chrono::milliseconds timeout);

// Returns evidence for each of the job's hosts. A host that cannot be reached has a gap that says
// why.
std::vector<Evidence> CollectEvidence(const Job& job, const CollectOptions& options);

}  // namespace mapperd::prove
