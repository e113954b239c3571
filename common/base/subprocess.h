// Runs other programs, either for their output or in place of this process.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "common/base/job_variables.h"

namespace mapperd {

using Environment = mapclient::Variables;

Environment OwnEnvironment();
std::string GetVariable(const char* name);  // From this process's environment. Empty if unset.

struct Invocation {
  mapclient::Words argv;    // Not empty. A bare program name is sought in this process's PATH.
  Environment environment;  // The whole environment: nothing else is inherited.
};

struct CapturedOutput {
  std::string output;   // Standard output, even after a failure.
  std::string failure;  // Empty on exit status 0. Otherwise one line that starts with argv[0].
};

// Runs the program with empty input, and waits for it. At the timeout the program gets SIGTERM, and
// 2 s later SIGKILL. Safe on any thread.
CapturedOutput RunAndCapture(Invocation invocation, std::chrono::milliseconds timeout);

// Replaces this process with the program. If that fails, it prints "CALLER: cannot run ..." on
// standard error and exits as a shell would: with 127 if the program is missing, or else with 126.
[[noreturn]] void ExecOrExit(Invocation invocation, std::string_view caller);

}  // namespace mapperd
