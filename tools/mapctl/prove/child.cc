#include "tools/mapctl/prove/child.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "tools/mapctl/output.h"

namespace mapperd::prove {
namespace {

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
    constexpr timespec kGroupSignalDelay{.tv_nsec =
                                             50'000'000};  // Slurm signals processes one by one.
    if (TEMP_FAILURE_RETRY(sigtimedwait(&one, nullptr, &kGroupSignalDelay)) < 0)
      kill(command, signal);
  }
  std::_Exit(0);
}

}  // namespace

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

}  // namespace mapperd::prove
