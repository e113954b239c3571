#include "tools/mapctl/prove/child.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "common/base/words.h"
#include "fmt/core.h"
#include "tools/mapctl/output.h"

namespace mapperd::prove {
namespace {

// Not those of job control, which must stop and wake this process too.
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

[[noreturn]] void Fail(std::string_view action, int status) {
  mapctl::Remark(fmt::format("cannot {}: {}", action, std::strerror(errno)));
  std::_Exit(status);
}

// Returns 0 in a child that dies with its parent.
pid_t Fork() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) Fail("start a process", 126);
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) std::_Exit(126);
  return child;
}

[[noreturn]] void Become(std::vector<std::string> argv) {
  execvp(argv[0].c_str(), mapclient::Pointers(argv).data());
  Fail("run " + argv[0], errno == ENOENT ? 127 : 126);
}

// Nothing in a signal says whether it was sent to one process or to many. So a second process
// stands by, whose id nobody knows: a signal that it gets too has reached the command by itself.
[[noreturn]] void StandSentry(int questions, pid_t command) {
  prctl(PR_SET_NAME, "signal-sentry");
  dup2(questions, 0);
  closefrom(1);
  for (int signal = 0; read(0, &signal, sizeof signal) == sizeof signal;) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    constexpr timespec kStraggle{.tv_nsec = 50'000'000};  // Slurm signals processes one by one.
    if (TEMP_FAILURE_RETRY(sigtimedwait(&one, nullptr, &kStraggle)) < 0) kill(command, signal);
  }
  std::_Exit(0);
}

}  // namespace

Child::Child(const std::vector<std::string>& argv,
             const std::map<std::string, std::string>& environment, int errors) {
  sigset_t taken = PassedSignals();
  sigaddset(&taken, SIGCHLD);
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &taken, &inherited_mask);
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);
  signals_ = Descriptor(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  std::array<int, 2> ends{};
  if (!signals_ || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    Fail("watch for signals", 126);
  }
  to_sentry_ = Descriptor(ends[0]);
  const Descriptor questions(ends[1]);

  pid_ = Fork();
  if (pid_ == 0) {
    clearenv();
    for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
    if (errors >= 0) dup2(errors, STDERR_FILENO);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    Become(argv);
  }
  sentry_ = Fork();
  if (sentry_ == 0) StandSentry(questions.get(), pid_);
}

bool Child::HasEnded() {
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal != SIGCHLD) send(to_sentry_.get(), &signal, sizeof signal, MSG_NOSIGNAL);
  }
  siginfo_t ended{};
  waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT);
  if (ended.si_pid == 0) return false;
  kill(sentry_, SIGKILL);  // While the command's id is still taken.
  waitpid(sentry_, nullptr, 0);
  waitpid(pid_, &status_, 0);
  return true;
}

void Child::EndLikewise() const {
  if (WIFEXITED(status_)) std::_Exit(WEXITSTATUS(status_));
  const int signal = WTERMSIG(status_);
  prctl(PR_SET_DUMPABLE, 0);  // Our core would replace the command's.
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, signal);
  std::signal(signal, SIG_DFL);
  sigprocmask(SIG_SETMASK, &others, nullptr);
  raise(signal);
  std::_Exit(128 + signal);
}

}  // namespace mapperd::prove
