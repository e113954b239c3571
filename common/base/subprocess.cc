#include "common/base/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "absl/strings/ascii.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using mapclient::ToArgv;

bool EndsWithin(pid_t pid, std::chrono::milliseconds time, int& status) {
  const auto deadline = Clock::now() + time;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

std::string TextOf(const Descriptor& file) {
  return ReadFile(fmt::format("/proc/self/fd/{}", file.get()), 1 << 30).value_or("");
}

}  // namespace

Environment OwnEnvironment() { return mapclient::ParseVariables(mapclient::FromArgv(environ)); }

std::string GetVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void ExecOrExit(Invocation invocation, std::string_view caller) {
  std::vector<std::string> variables = mapclient::EntriesOf(invocation.environment);
  const std::string& name = invocation.argv.front();
  execvpe(name.c_str(), ToArgv(invocation.argv).data(), ToArgv(variables).data());
  const int cause = errno;
  std::fputs(
      fmt::format("{}: cannot run {}: {}\n", caller, Printable(name), std::strerror(cause)).c_str(),
      stderr);
  std::_Exit(cause == ENOENT ? 127 : 126);
}

CapturedOutput RunAndCapture(Invocation invocation, std::chrono::milliseconds timeout) {
  std::vector<std::string> variables = mapclient::EntriesOf(invocation.environment);
  // These are files and not pipes, because ssh may leave a process behind that holds them open.
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const std::string& name = invocation.argv.front();
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, name.c_str(), &actions, nullptr,
                                 ToArgv(invocation.argv).data(), ToArgv(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {.failure = fmt::format("{}: {}", name, std::strerror(error))};

  int status = 0;
  if (!EndsWithin(pid, timeout, status)) {
    kill(pid, SIGTERM);  // srun then cancels its step.
    if (!EndsWithin(pid, 2s, status)) {
      kill(pid, SIGKILL);
      waitpid(pid, &status, 0);
    }
    return {TextOf(output), fmt::format("{}: no answer in {:g} s", name, timeout / 1.0s)};
  }
  if (status == 0) return {TextOf(output)};
  std::string message = TextOf(errors);
  absl::StripAsciiWhitespace(&message);
  message = message.empty() ? "failed"
                            : message.substr(0, std::min<std::size_t>(message.find('\n'), 200));
  return {TextOf(output),
          message.starts_with(name + ':') ? message : fmt::format("{}: {}", name, message)};
}

}  // namespace mapperd
