// Finds a scheduler's job, and sends a witness to each of its hosts with the caller's own rights.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "tools/mapctl/prove/evidence.h"
#include "tools/mapctl/prove/target.h"

namespace mapperd::prove {

struct Visit {
  std::chrono::milliseconds watch;
  std::chrono::milliseconds patience;     // For one command, on top of the watch.
  std::vector<std::string> remote_shell;  // If set, it is the only way that is tried.
};

// Whether this host is set up to ask that scheduler.
bool HasScheduler(Target::Kind kind);

// Each of its hosts is named by itself. Errors are as for ParseSqueue, or Unavailable.
absl::StatusOr<Job> FindJob(const Target& target, std::chrono::milliseconds patience);

// One for each host. A host that cannot be reached has a gap that says why.
std::vector<Evidence> VisitHosts(const Job& job, const Visit& visit);

// What a visit runs on each host. `words` are what VisitHosts puts after `mapctl prove-host`.
absl::Status TestifyForHost(const std::vector<std::string>& words);

}  // namespace mapperd::prove
