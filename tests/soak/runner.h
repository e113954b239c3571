// Runs a storm against the real daemon and the real OpenSM, on the realistic fabric.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/soak/storm.h"

namespace mapperd::test {

struct StormOutcome {
  // The broken promise, with the state of the nodes and the ends of their logs.
  std::optional<std::string> failure;
  std::vector<std::string> log;  // The events that took place, with their times.
  int readings = 0;              // Of all the LFTs, each of which was checked for loops.
  bool went_home = false;        // The healed fabric had its first host routes.
};

// Stops at the first broken promise. The events follow the plan, but the programs' timing varies.
// With `prints_log`, each line of the log is also printed at once.
StormOutcome RunStorm(const Storm& storm, bool prints_log = false);

}  // namespace mapperd::test
