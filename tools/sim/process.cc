#include "tools/sim/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>
#include <utility>

#include "absl/strings/str_split.h"
#include "common/base/job_variables.h"
#include "fmt/core.h"
#include "tools/sim/files.h"
#include "tools/sim/logs.h"

namespace mapperd::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxOutput = std::size_t{2} << 30;

// An ordinary user's PATH lacks the folders that hold OpenSM and the diagnostic tools.
absl::StatusOr<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return std::filesystem::absolute(name).string();
  const char* path = std::getenv("PATH");
  const std::string folders = fmt::format("{}:/usr/sbin:/sbin", path != nullptr ? path : "");
  for (const auto folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    const std::filesystem::path program = std::filesystem::path(std::string(folder)) / name;
    if (access(program.c_str(), X_OK) == 0) return std::filesystem::absolute(program).string();
  }
  return absl::NotFoundError(name + " is not installed; tools/dev test installs it");
}

std::vector<std::string> EnvironmentWith(std::map<std::string, std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  return mapclient::EntriesOf(variables);
}

absl::StatusOr<Descriptor> OpenLog(const std::filesystem::path& log) {
  Descriptor file(open(log.empty() ? "/dev/null" : log.c_str(),
                       O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
  if (!file) return FileError("open", log);
  return file;
}

// Empty at the end of the stream, or if it has nothing and does not block.
std::string ReadSome(const Descriptor& stream) {
  std::string bytes(65536, '\0');
  bytes.resize(std::max<ssize_t>(read(stream.get(), bytes.data(), bytes.size()), 0));
  return bytes;
}

}  // namespace

bool WaitUntil(const std::function<bool()>& condition, Duration deadline) {
  const Clock::time_point start = Clock::now();
  while (!condition()) {
    const Duration waited = Clock::now() - start;
    if (waited >= deadline) return false;
    // Adds about 1% to a wait, so that long ones are cheap and short ones can be timed.
    std::this_thread::sleep_for(std::chrono::microseconds(500) + waited / 100);
  }
  return true;
}

absl::StatusOr<Process> Process::Spawn(const Command& command, int input, int output, int errors) {
  const absl::StatusOr<std::string> program = FindProgram(command.argv.at(0));
  if (!program.ok()) return program.status();
  std::vector<std::string> arguments = command.argv;
  std::vector<std::string> variables = EnvironmentWith(command.environment);
  const std::vector<char*> argv = mapclient::ToArgv(arguments);
  const std::vector<char*> envp = mapclient::ToArgv(variables);

  // A successful exec closes this pipe; a failure sends errno through it.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FileError("make a pipe for", *program);
  const Descriptor failure(ends[0]);
  Descriptor report(ends[1]);

  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return FileError("start", *program);
  if (pid == 0) {
    sigset_t none;
    sigemptyset(&none);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        sigprocmask(SIG_SETMASK, &none, nullptr) == 0 &&
        dup2(input >= 0 ? input : open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0 &&
        (command.directory.empty() || chdir(command.directory.c_str()) == 0)) {
      execve(program->c_str(), argv.data(), envp.data());
    }
    const int cause = errno;
    _exit(write(report.get(), &cause, sizeof cause) > 0 ? 127 : 126);
  }

  Process process;
  process.name_ = std::filesystem::path(*program).filename();
  process.pid_ = pid;
  process.status_.reset();
  report = Descriptor();
  if (int cause = 0; read(failure.get(), &cause, sizeof cause) > 0) {
    errno = cause;
    return FileError("start", *program);
  }
  return process;
}

absl::StatusOr<Process> Process::Start(const Command& command) {
  const absl::StatusOr<Descriptor> log = OpenLog(command.log);
  if (!log.ok()) return log.status();
  return Spawn(command, -1, log->get(), log->get());
}

absl::StatusOr<Process> Process::StartWithConsole(const Command& command) {
  const absl::StatusOr<Descriptor> log = OpenLog(command.log);
  if (!log.ok()) return log.status();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return FileError("make a console for", command.argv.at(0));
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  // Once this pipe is full, the child's further writes fail instead of waiting.
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return FileError("make a pipe for", command.argv.at(0));
  }
  Descriptor kept(ends[0]);
  const Descriptor errors(ends[1]);

  absl::StatusOr<Process> process =
      Spawn(command, theirs.get(), theirs.get(), command.log.empty() ? errors.get() : log->get());
  if (!process.ok()) return process;
  process->console_ = std::move(ours);
  process->errors_ = std::move(kept);
  return process;
}

Process::Process(Process&& other) noexcept { *this = std::move(other); }

Process& Process::operator=(Process&& other) noexcept {
  Stop(SIGKILL);
  name_ = std::move(other.name_);
  pid_ = other.pid_;
  status_ = std::exchange(other.status_, 0);
  console_ = std::move(other.console_);
  errors_ = std::move(other.errors_);
  return *this;
}

// Until we have reaped the child, its id cannot pass to another process.
void Process::Signal(int signal) {
  if (!status_) kill(pid_, signal);
}

std::optional<int> Process::Wait(Duration deadline) {
  const auto ended = [this] {
    if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return status_.has_value();
  };
  return WaitUntil(ended, deadline) ? status_ : std::nullopt;
}

int Process::Stop(int signal, Duration deadline) {
  Signal(signal);
  if (const std::optional<int> status = Wait(deadline)) return *status;
  Signal(SIGKILL);
  return Wait().value_or(128 + SIGKILL);
}

absl::StatusOr<std::string> Process::Ask(std::string_view line, std::string_view prompt,
                                         Duration deadline) {
  const Clock::time_point end = Clock::now() + deadline;
  // If the child has gone, the read below says so.
  if (const std::string text = fmt::format("{}\n", line); !line.empty()) {
    send(console_.get(), text.data(), text.size(), MSG_NOSIGNAL);
  }
  std::string output;
  while (!output.ends_with(prompt)) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()).count();
    pollfd readable{.fd = console_.get(), .events = POLLIN};
    const int ready = left > 0 ? poll(&readable, 1, static_cast<int>(left)) : 0;
    if (ready < 0) continue;
    if (ready == 0) {
      return absl::DeadlineExceededError(fmt::format("{} did not answer '{}'", name_, line));
    }
    const std::string more = ReadSome(console_);
    if (more.empty()) {
      return absl::UnavailableError(fmt::format("{} ended with status {}: {}{}", name_,
                                                Stop(0, deadline), EndOf(output),
                                                EndOf(ReadSome(errors_))));
    }
    output += more;
  }
  output.resize(output.size() - prompt.size());
  return output;
}

absl::StatusOr<Finished> Run(const Command& command, Duration deadline) {
  const ScratchDir scratch;
  const absl::StatusOr<Descriptor> output = OpenLog(scratch / "output");
  const absl::StatusOr<Descriptor> errors = OpenLog(scratch / "errors");
  if (!output.ok()) return output.status();
  if (!errors.ok()) return errors.status();
  absl::StatusOr<Process> process = Process::Spawn(command, -1, output->get(), errors->get());
  if (!process.ok()) return process.status();

  const std::optional<int> status = process->Wait(deadline);
  absl::StatusOr<std::string> printed = ReadFile(scratch / "output", kMaxOutput);
  absl::StatusOr<std::string> complained = ReadFile(scratch / "errors", kMaxOutput);
  if (!printed.ok()) return printed.status();
  if (!complained.ok()) return complained.status();
  if (!status) {
    return absl::DeadlineExceededError(
        fmt::format("{} did not end in time: {}", command.argv[0], EndOf(*complained)));
  }
  return Finished{*status, *std::move(printed), *std::move(complained)};
}

absl::StatusOr<std::string> OutputOf(const Command& command, Duration deadline) {
  absl::StatusOr<Finished> outcome = Run(command, deadline);
  if (!outcome.ok()) return outcome.status();
  if (outcome->status == 0) return std::move(outcome->output);
  return absl::UnknownError(fmt::format("{} ended with status {}: {}{}", command.argv[0],
                                        outcome->status, EndOf(outcome->output),
                                        EndOf(outcome->errors)));
}

}  // namespace mapperd::test
