// A stand-in for ssh and sshd, over unix sockets.
//
//   mapperd-rsh --serve SOCKET
//   mapperd-rsh FOLDER [SSH_OPTION...] HOST WORD...
//
// The second form asks the server at FOLDER/HOST to run the words in a shell, on the caller's own
// input and output, and exits with that shell's status. If the caller or the server ends first, the
// shell's process group is killed.
#include <err.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <string>

namespace {

constexpr int kFailed = 255;  // As with ssh.
constexpr std::size_t kMaxCommand = 128 << 10;

using Streams = std::array<int, 3>;

// A command, with the caller's standard streams.
struct Request {
  explicit Request(std::string& command) : text{command.data(), command.size()} {}

  iovec text;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Streams))> control{};
  msghdr message{.msg_iov = &text,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

int Open(const std::string& path, decltype(&connect) attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int made = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (attach(made, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    err(kFailed, "%s", path.c_str());
  }
  return made;
}

int Watch(pid_t process) { return static_cast<int>(syscall(SYS_pidfd_open, process, 0)); }

void Answer(int caller, int server) {
  std::string command(kMaxCommand, '\0');
  Request request(command);
  if (recvmsg(caller, &request.message, MSG_CMSG_CLOEXEC) <= 0) return;
  Streams streams{};
  std::memcpy(streams.data(), CMSG_DATA(CMSG_FIRSTHDR(&request.message)), sizeof streams);

  signal(SIGCHLD, SIG_DFL);
  const pid_t shell = fork();
  if (shell < 0) return;
  if (shell == 0) {
    setsid();
    for (int i = 0; i < std::ssize(streams); ++i) dup2(streams[i], i);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    err(kFailed, "/bin/sh");
  }
  for (const int stream : streams) close(stream);
  std::array<pollfd, 3> ends = {{{Watch(shell), POLLIN}, {caller, POLLIN}, {server, POLLIN}}};
  poll(ends.data(), ends.size(), -1);
  if (ends[0].revents == 0) kill(-shell, SIGKILL);
  int status = 0;
  waitpid(shell, &status, 0);
  status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  send(caller, &status, sizeof status, MSG_NOSIGNAL);
}

[[noreturn]] void Serve(const std::string& path) {
  signal(SIGCHLD, SIG_IGN);  // As a host's first process, it also reaps the orphans.
  const int listener = Open(path, bind);
  listen(listener, SOMAXCONN);
  const int self = Watch(getpid());
  for (;;) {
    const int caller = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (caller < 0) err(kFailed, "accept");
    if (fork() == 0) {
      close(listener);
      Answer(caller, self);
      _exit(0);
    }
    close(caller);
  }
}

int Call(const std::string& path, std::string command) {
  const int server = Open(path, connect);
  Request request(command);
  const Streams streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  cmsghdr* header = CMSG_FIRSTHDR(&request.message);
  *header = {CMSG_LEN(sizeof streams), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), streams.data(), sizeof streams);
  if (sendmsg(server, &request.message, MSG_NOSIGNAL) < 0) err(kFailed, "%s", path.c_str());
  int status = kFailed;
  recv(server, &status, sizeof status, 0);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 3 && std::string(argv[1]) == "--serve") Serve(argv[2]);
  for (optind = 2; optind < argc && getopt(argc, argv, "+i:l:o:p:anqtTx") != -1;) continue;
  if (optind + 1 >= argc) errx(kFailed, "needs a folder, a host and a command");
  std::string command;
  for (int i = optind + 1; i < argc; ++i) command.append(argv[i]).push_back(' ');
  return Call(std::string(argv[1]) + "/" + argv[optind], std::move(command));
}
