#include "tools/mapctl/prove/errand.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "absl/strings/ascii.h"
#include "common/base/files.h"
#include "common/base/job_variables.h"
#include "fmt/core.h"

namespace mapperd::prove {
namespace {

using namespace std::chrono_literals;
using mapclient::Pointers;

bool EndsWithin(pid_t pid, std::chrono::milliseconds time, int& status) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

std::string TextOf(const Descriptor& file) {
  return ReadFile(fmt::format("/proc/self/fd/{}", file.get()), 1 << 30).value_or("");
}

}  // namespace

Outcome Run(Errand errand, std::chrono::milliseconds patience) {
  errand.environment[kErrandMark] = "1";
  std::vector<std::string> variables = mapclient::EntriesOf(errand.environment);
  // Files, not pipes: ssh may leave a process behind that holds them open.
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const std::string& name = errand.argv.front();
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, name.c_str(), &actions, nullptr,
                                 Pointers(errand.argv).data(), Pointers(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {.failure = fmt::format("{}: {}", name, std::strerror(error))};

  int status = 0;
  if (!EndsWithin(pid, patience, status)) {
    kill(pid, SIGTERM);  // srun then cancels its step.
    if (!EndsWithin(pid, 2s, status)) {
      kill(pid, SIGKILL);
      waitpid(pid, &status, 0);
    }
    return {TextOf(output), fmt::format("{}: no answer in {:g} s", name, patience / 1.0s)};
  }
  if (status == 0) return {TextOf(output)};
  std::string said = TextOf(errors);
  absl::StripAsciiWhitespace(&said);
  said = said.empty() ? "failed" : said.substr(0, std::min<std::size_t>(said.find('\n'), 200));
  return {TextOf(output), said.starts_with(name + ':') ? said : fmt::format("{}: {}", name, said)};
}

}  // namespace mapperd::prove
