// mapctl exec --prove: runs a job with a JobMonitor around each rank. Each monitor sends its report
// back on the rank's standard error. The proof is printed there too, once the job has ended. If
// the job fails, mapctl exits as the job did.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/files.h"
#include "common/base/random.h"
#include "common/base/subprocess.h"
#include "fmt/format.h"
#include "tools/mapctl/jobs/launch.h"
#include "tools/mapctl/jobs/launchers.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/prove/evidence.h"
#include "tools/mapctl/prove/job_monitor.h"
#include "tools/mapctl/prove/notice.h"
#include "tools/mapctl/prove/show.h"

namespace mapperd::prove {
namespace {

// Runs a command as a child, in a way that the command and mapctl's caller can hardly notice.
//
// The command shares this process's descriptors, process group and terminal, and is killed if this
// process dies. A signal that is sent only to this process is forwarded. A signal that is sent to
// the whole group, as by a terminal or a launcher, reaches the command exactly once.
//
// Create only one Child, before any thread. It blocks the forwarded signals in this process for
// good.
class Child {
 public:
  // `errors` replaces the command's standard error, unless it is -1. A command that cannot be run
  // ends with status 126 or 127, as in a shell.
  explicit Child(Invocation command, int errors = -1);

  pid_t pid() const { return pid_; }
  int fd() const { return signals_.get(); }  // When it can be read, call HasEnded.
  bool HasEnded();

  // Call these only after HasEnded() has returned true.
  bool Failed() const { return status_ != 0; }
  [[noreturn]] void ExitLikeChild() const;  // Ends this process with the same status or signal.

 private:
  Descriptor signals_;
  Descriptor to_helper_;
  pid_t pid_ = -1;
  pid_t helper_ = -1;
  int status_ = 0;
};

// The signals to forward. Job control's are left out, since they must stop and wake this process
// too.
sigset_t PassedSignals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM,
                           SIGTERM, SIGURG, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGPWR}) {
    sigaddset(&set, signal);
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaddset(&set, signal);
  return set;
}

[[noreturn]] void Fail(std::string_view action) {
  mapctl::Remark("cannot {}: {}", action, std::strerror(errno));
  std::_Exit(126);
}

// As fork(), but the child is killed when its parent dies.
pid_t Fork() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) Fail("start a process");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) std::_Exit(126);
  return child;
}

// A signal does not say whether it was sent to one process or to the whole group. So a helper
// process, whose id nobody knows, is told of each signal that mapctl gets. If the helper got that
// signal too, the command has it already. Otherwise the helper sends it to the command.
[[noreturn]] void RunSignalHelper(int from_parent, pid_t command) {
  prctl(PR_SET_NAME, "signal-sentry");
  dup2(from_parent, 0);
  closefrom(1);
  for (int signal = 0; read(0, &signal, sizeof signal) == sizeof signal;) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    // Slurm signals processes one by one.
    constexpr timespec kGroupSignalDelay{.tv_nsec = 50'000'000};
    if (TEMP_FAILURE_RETRY(sigtimedwait(&one, nullptr, &kGroupSignalDelay)) < 0)
      kill(command, signal);
  }
  std::_Exit(0);
}

Child::Child(Invocation command, int errors) {
  sigset_t taken = PassedSignals();
  sigaddset(&taken, SIGCHLD);
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &taken, &inherited_mask);
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);
  signals_ = Descriptor(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  std::array<int, 2> ends{};
  if (!signals_ || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    Fail("watch for signals");
  }
  to_helper_ = Descriptor(ends[0]);
  const Descriptor from_parent(ends[1]);

  pid_ = Fork();
  if (pid_ == 0) {
    if (errors >= 0) dup2(errors, STDERR_FILENO);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    ExecOrExit(std::move(command), "mapctl");
  }
  helper_ = Fork();
  if (helper_ == 0) RunSignalHelper(from_parent.get(), pid_);
}

bool Child::HasEnded() {
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal != SIGCHLD) send(to_helper_.get(), &signal, sizeof signal, MSG_NOSIGNAL);
  }
  siginfo_t ended{};
  waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT);
  if (ended.si_pid == 0) return false;
  kill(helper_, SIGKILL);  // First, so that it cannot signal a reused process id.
  waitpid(helper_, nullptr, 0);
  waitpid(pid_, &status_, 0);
  return true;
}

void Child::ExitLikeChild() const {
  if (WIFEXITED(status_)) std::_Exit(WEXITSTATUS(status_));
  const int signal = WTERMSIG(status_);
  prctl(PR_SET_DUMPABLE, 0);  // Our core dump would overwrite the command's.
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, signal);
  std::signal(signal, SIG_DFL);
  sigprocmask(SIG_SETMASK, &others, nullptr);
  raise(signal);
  std::_Exit(128 + signal);
}

namespace fs = std::filesystem;
using namespace std::chrono_literals;

using mapclient::Words;
using mapctl::Launcher;

void WriteErrors(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written < 0 && errno != EAGAIN && errno != EINTR) return;
    if (pollfd room{.fd = STDERR_FILENO, .events = POLLOUT}; written < 0) poll(&room, 1, -1);
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

int Unread(int pipe) {
  int bytes = 0;
  ioctl(pipe, FIONREAD, &bytes);
  return bytes;
}

void Preload(Environment& environment, const std::string& monitor) {
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {MAPCTL_LIB_FROM_BIN, "../lib"}) {  // Installed, or as built.
    const std::string library = (bin / folder / MAPCTL_PRELOAD).lexically_normal();
    // The loader would split such a path, and complain in the job's output.
    if (access(library.c_str(), R_OK) != 0 || library.find_first_of(" :") != std::string::npos) {
      continue;
    }
    std::string& list = environment["LD_PRELOAD"];
    if (!absl::StrContains(list, library)) {
      list += (list.empty() ? "" : ":") + library;
      // Without this, a program that is built with ASan refuses to start.
      environment["ASAN_OPTIONS"].insert(0, "verify_asan_link_order=0:");
    }
    break;
  }
  environment[MAPCTL_WITNESS] = monitor;
}

void WatchToTheEnd(JobMonitor& monitor, Child& child) {
  while (!child.HasEnded()) {
    monitor.Watch({Pid{child.pid()}}, Clock::time_point::max(), child.fd());
  }
}

void SetRank(Evidence& evidence, const Environment& environment) {
  // Slurm's come last, since they are also set in the ranks of an mpirun inside a Slurm job.
  for (const auto& [rank, size] : {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    if (environment.contains(rank) && environment.contains(size) &&
        absl::SimpleAtoi(environment.at(rank), &evidence.rank) &&
        absl::SimpleAtoi(environment.at(size), &evidence.ranks)) {
      return;
    }
  }
  evidence.gaps.insert("the launcher does not say how many ranks there are");
}

// Writes the report to standard error. A launcher forwards what it finds in a rank's pipe in one
// piece, up to some size. So each frame waits for the pipe to be empty. Then the frame is not
// split, and no other rank's output lands inside it.
void SendReport(const std::string& token, const Evidence& evidence) {
  const auto deadline = Clock::now() + 2s;
  for (const std::string& frame : Frames(token, RandomHex(32), Encode(evidence))) {
    while (Unread(STDERR_FILENO) > 0 && Clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
    WriteErrors(frame);
  }
}

// Copies the job's standard error to ours, without the reports, until `stop` becomes readable.
void ForwardErrors(int errors, int stop, FrameExtractor& extractor) {
  std::vector<char> buffer(1 << 16);
  const auto pass = [&] {
    const ssize_t size = read(errors, buffer.data(), buffer.size());
    if (size > 0) WriteErrors(extractor.Feed({buffer.data(), static_cast<std::size_t>(size)}));
    return size;
  };
  std::array<pollfd, 2> polled = {
      {{.fd = errors, .events = POLLIN}, {.fd = stop, .events = POLLIN}}};
  for (int pause_ms = -1; polled[1].revents == 0;) {
    const bool is_quiet = poll(polled.data(), polled.size(), pause_ms) == 0;
    if (is_quiet) WriteErrors(extractor.Pause());
    if (polled[0].revents != 0 && pass() == 0) break;
    pause_ms = is_quiet ? -1 : 200;
  }
  // Read only what is in the pipe now, since a process that the job left behind may write for ever.
  for (ssize_t left = Unread(errors); left > 0;) left -= std::max<ssize_t>(pass(), 1);
  WriteErrors(extractor.End());
}

// Returns the indexes in argv before which `mapctl prove-rank` must be inserted.
absl::StatusOr<std::vector<std::size_t>> RankCommands(const mapctl::Launch& launch) {
  const Words& argv = launch.argv;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < argv.size(); ++i) {
    if (launch.launcher == Launcher::kSrun && fs::path(argv[i]).stem() == "srun")
      return mapctl::SrunPrograms(argv, i);
    if (launch.launcher == Launcher::kHydra && argv[i] == launch.hook) places.push_back(i);
  }
  if (launch.launcher != Launcher::kNone) RETURN_IF_ERROR(mapctl::CheckMpirunOptions(argv));
  return places;
}

absl::Status AddMonitors(mapctl::Launch& launch, const std::string& token) {
  ASSIGN_OR_RETURN(const auto places, mapctl::OrUsageError(RankCommands(launch)));
  const Words monitor = {fs::read_symlink("/proc/self/exe"), "prove-rank", token};
  for (auto at = places.rbegin(); at != places.rend(); ++at) {
    launch.argv.insert(launch.argv.begin() + *at, monitor.begin(), monitor.end());
  }
  // For Open MPI the hook is at the start of the fork agent, in a variable or an --mca option.
  const auto lead = [&](std::string& agent) {
    if (agent.starts_with(launch.hook))
      agent = fmt::format("{} {}", fmt::join(monitor, " "), agent);
  };
  for (auto& [name, value] : launch.environment) {
    if (name.ends_with("_agent")) lead(value);
  }
  for (std::size_t i = 1; i < launch.argv.size(); ++i) {
    if (launch.argv[i - 1].ends_with("_agent")) lead(launch.argv[i]);
  }
  return absl::OkStatus();
}

// Adds a gap if a script has launched ranks that sent no reports. Inside a script, only Open MPI
// can be made to monitor its ranks. Even then every launch must have reported, since the script may
// have redirected the standard error of one.
void NoteUnwatchedRanks(const std::multiset<std::string>& programs,
                        const std::vector<Evidence>& ranks, Evidence& script) {
  const std::size_t launches = std::ranges::count(ranks, 0U, &Evidence::rank);
  for (const std::string& program : programs) {
    const std::string name = fs::path(program).stem();
    const bool may_be_open_mpi = mapctl::IsOneOf(name, "mpirun mpiexec orterun prterun oshrun");
    if (may_be_open_mpi ? programs.count(program) > launches
                        : name == "srun" || name == "hydra_pmi_proxy") {
      script.gaps.insert(
          "a launcher ran ranks that were not watched; put `mapctl exec --prove` right before it");
    }
  }
}

}  // namespace

}  // namespace mapperd::prove

namespace mapperd::mapctl {

using namespace prove;

Result RunExecAndProve(const Options& options) {
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch(options.words));
  const std::string token = RandomHex(32);
  RETURN_IF_ERROR(AddMonitors(launch, token));
  std::optional<JobMonitor> monitor;  // For a script or a plain program.
  if (launch.launcher == Launcher::kNone) Preload(launch.environment, monitor.emplace().Expect());

  std::array<int, 2> ends{};
  const Descriptor stop(eventfd(0, EFD_CLOEXEC));
  if (!stop || pipe2(ends.data(), O_CLOEXEC) != 0) return FileError("make", "a pipe");
  const Descriptor errors(ends[0]);
  Child child(launch, ends[1]);
  close(ends[1]);
  FrameExtractor extractor(token);
  std::thread forwarder([&] { ForwardErrors(errors.get(), stop.get(), extractor); });
  if (monitor) {
    WatchToTheEnd(*monitor, child);
  } else {
    for (pollfd signals{.fd = child.fd(), .events = POLLIN}; !child.HasEnded();)
      poll(&signals, 1, -1);
  }
  eventfd_write(stop.get(), 1);
  forwarder.join();

  std::vector<prove::Evidence> evidence;
  for (const std::string& report : extractor.reports()) {
    const auto one = Decode(report);
    evidence.push_back(one.value_or(
        prove::Evidence{.host = "unknown", .gaps = {std::string(one.status().message())}}));
  }
  if (monitor) {
    prove::Evidence script = monitor->Finish();
    NoteUnwatchedRanks(monitor->programs(), evidence, script);
    evidence.push_back(std::move(script));
  }
  if (evidence.empty()) evidence.push_back({.host = "all ranks", .gaps = {"no report came"}});
  const Proof proof = BuildProof(evidence);
  WriteErrors((extractor.at_line_start() ? "" : "\n") + ToText(proof, options.json));
  if (child.Failed()) child.ExitLikeChild();
  return ExitCodeOf(proof);
}

Result RunProveRank(const std::vector<std::string>& words) {
  if (words.size() < 2) return UsageError("prove-rank is for `mapctl exec --prove` to run");
  Environment environment = OwnEnvironment();
  JobMonitor monitor;
  Preload(environment, monitor.Expect());
  Child child({{words.begin() + 1, words.end()}, environment});
  WatchToTheEnd(monitor, child);
  prove::Evidence evidence = monitor.Finish();
  SetRank(evidence, environment);
  SendReport(words.front(), evidence);
  child.ExitLikeChild();
}

}  // namespace mapperd::mapctl
