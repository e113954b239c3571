#include "libmapclient/mpi/grow/shell.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

constexpr int kInheritedFds = 5;  // The shell gets descriptors 0 to 4.

// Duplicates `fd` to a number above those that the shell gets, so that no dup2 overwrites the
// source of a later dup2.
Descriptor MoveAboveInherited(int fd) {
  return Own(fcntl(fd, F_DUPFD_CLOEXEC, kInheritedFds), "fcntl");
}

Descriptor MemoryFile() {
  return MoveAboveInherited(Own(memfd_create("grow", MFD_CLOEXEC), "memfd_create").get());
}

std::string Contents(const Descriptor& file) {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0;
       (size = pread(file.get(), buffer.data(), buffer.size(), text.size())) > 0;) {
    text.append(buffer.data(), size);
  }
  return text.erase(text.find_last_not_of(" \r\n") + 1);
}

}  // namespace

std::string Quoted(const Words& words) {
  std::string line;
  for (const std::string& word : words)
    line.append(line.empty() ? "" : " ").append(ShellWord(word));
  return line;
}

Shell::Shell(const std::string& script, const Variables& environment)
    : output_(MemoryFile()), errors_(MemoryFile()) {
  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  channel_ = Channel(Own(ends[0], "socketpair"));
  const Descriptor child_end = MoveAboveInherited(Own(ends[1], "socketpair").get());
  Words argv = {"sh", "-c", script};
  Words variables = EntriesOf(environment);
  const std::vector<char*> argv_pointers = ToArgv(argv), variable_pointers = ToArgv(variables);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  // A launcher does not exit until its ranks' standard error closes. The script holds this rank's
  // as descriptor 4. If the rank dies, the script thus has time to finish before the scheduler
  // clears the node.
  if (fcntl(STDERR_FILENO, F_GETFD) >= 0)
    posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, 4);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors_.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, child_end.get(), 3);
  posix_spawn_file_actions_addclosefrom_np(&files, kInheritedFds);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawn(&pid_, "/bin/sh", &files, &attributes, argv_pointers.data(),
                                variable_pointers.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start /bin/sh");
}

Shell::~Shell() {
  channel_.FinishWriting();
  const WaitLimit limit = WaitLimit().AtMost(20s);
  while (channel_.Read(limit)) continue;
  waitpid(pid_, nullptr, channel_.has_ended() ? 0 : WNOHANG);
}

std::string Shell::output() const { return Contents(output_); }
std::string Shell::errors() const { return Contents(errors_); }

void Shell::Kill() {
  // If the shell has ended, the program may have reaped it, and its pid may have been reused.
  channel_.Read({Clock::now()});
  if (!channel_.has_ended()) kill(-pid_, SIGKILL);
}

CommandResult Run(const Words& argv, const Variables& environment, WaitLimit limit) {
  Shell shell(Quoted(argv) + " 3>&- 4>&-; echo $? >&3", environment);
  std::optional<std::string> status;
  try {
    status = shell.channel().Read(limit.AtMost(1min));
  } catch (const GrowError&) {
    shell.Kill();
    throw;
  }
  if (status) return {status == "0", shell.output(), shell.errors()};
  shell.Kill();
  return {.errors = argv[0] + " did not finish in time"};
}

}  // namespace mapclient::grow
