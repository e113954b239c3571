// Runs a scheduler's command, or a remote shell, for its output.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace mapperd::prove {

// Set for every errand, so that one that is run from inside a job is not taken for part of it.
inline constexpr char kErrandMark[] = "MAPCTL_ERRAND";

struct Errand {
  std::vector<std::string> argv;
  std::map<std::string, std::string> environment;  // All of it.
};

struct Outcome {
  std::string output;   // Even after a failure.
  std::string failure;  // Empty, or one line that starts with the program's name.
};

// Its input is empty. It is ended if it outlasts `patience`. Safe on any thread.
Outcome Run(Errand errand, std::chrono::milliseconds patience);

}  // namespace mapperd::prove
