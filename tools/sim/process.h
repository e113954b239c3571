// Child processes for tests, benchmarks and the demo.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/files.h"

namespace mapperd::test {

using Duration = std::chrono::steady_clock::duration;

// Far longer than anything should take, even on a busy machine.
inline constexpr std::chrono::seconds kDeadline{120};

// Asks `condition` every few milliseconds. False if it did not hold within `deadline`.
[[nodiscard]] bool WaitUntil(const std::function<bool()>& condition, Duration deadline = kDeadline);

struct Command {
  std::vector<std::string> argv;                   // A bare name is sought in PATH and /usr/sbin.
  std::map<std::string, std::string> environment;  // Added to this process's environment.
  std::filesystem::path directory;                 // Empty: our own.
  std::filesystem::path log;                       // Output and errors are appended here, if set.
};

// A running child. It is killed when this object goes, and when the thread that started it ends,
// however that happens.
class Process {
 public:
  static absl::StatusOr<Process> Start(const Command& command);
  // Starts a child that is driven through Ask. Its log takes only its errors; with no log, a
  // bounded amount of them is kept to explain a failure.
  static absl::StatusOr<Process> StartWithConsole(const Command& command);

  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  ~Process() { Stop(SIGKILL); }

  pid_t pid() const { return pid_; }
  bool Running() { return !Wait(Duration::zero()); }
  void Signal(int signal);
  // The exit status, or 128 plus the signal that ended it. Empty if it still runs at the deadline.
  std::optional<int> Wait(Duration deadline = kDeadline);
  // Signals and waits. A child that outlasts the deadline is killed.
  int Stop(int signal = SIGTERM, Duration deadline = kDeadline);

  // Writes `line`, unless it is empty, and returns the child's output up to its next `prompt`.
  absl::StatusOr<std::string> Ask(std::string_view line, std::string_view prompt,
                                  Duration deadline = kDeadline);

 private:
  friend absl::StatusOr<struct Finished> Run(const Command& command, Duration deadline);
  Process() = default;
  static absl::StatusOr<Process> Spawn(const Command& command, int input, int output, int errors);

  std::string name_;
  pid_t pid_ = -1;
  std::optional<int> status_ = 0;
  Descriptor console_;
  Descriptor errors_;
};

struct Finished {
  int status = 0;  // As from Process::Wait.
  std::string output;
  std::string errors;
};

// Runs a command to its end. It is an error if it cannot start or outlasts the deadline.
absl::StatusOr<Finished> Run(const Command& command, Duration deadline = kDeadline);
// Runs a command and returns its standard output. An exit status other than zero is an error too.
absl::StatusOr<std::string> OutputOf(const Command& command, Duration deadline = kDeadline);

}  // namespace mapperd::test
