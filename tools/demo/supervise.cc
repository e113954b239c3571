#include "tools/demo/supervise.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "tools/sim/files.h"

namespace mapperd::demo {
namespace {

// Returns the child's wait status, or that of a death by the signal that came first.
int RunInScratchDir(const std::function<int()>& work, const sigset_t& awaited,
                    const sigset_t& original) {
  const test::ScratchDir scratch;
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  setpgid(child, child);  // In both processes, since either may run first.
  if (child == 0) {
    std::signal(SIGTTOU, SIG_IGN);  // Its group is not the terminal's, yet it prints there.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    setenv("TMPDIR", scratch.path().c_str(), 1);
    _exit(getppid() == parent ? work() : 1);
  }

  int status = 0;
  for (int signal = 0; waitpid(child, &status, WNOHANG) != child;) {
    sigwait(&awaited, &signal);
    if (signal == SIGCHLD) continue;
    kill(child, SIGKILL);
    status = W_EXITCODE(0, signal);
    break;
  }
  // Each test::Process dies with the child. As the subreaper, this process then reaps it.
  while (waitpid(-child, nullptr, 0) > 0) continue;
  return status;
}

}  // namespace

int Supervise(const std::function<int()>& work) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&awaited, signal);  // As under nohup.
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigaddset(&awaited, SIGCHLD);
  sigset_t original;
  sigprocmask(SIG_BLOCK, &awaited, &original);
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  const int status = RunInScratchDir(work, awaited, original);
  sigprocmask(SIG_SETMASK, &original, nullptr);
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  std::raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace mapperd::demo
