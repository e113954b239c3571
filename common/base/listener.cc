#include "common/base/listener.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace mapperd {
namespace {

constexpr std::chrono::milliseconds kRetryInterval{20};

// Calls bind or connect with `path` as the address. Sets errno on failure.
bool WithAddress(decltype(connect) call, const Descriptor& socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return false;
  }
  path.copy(address.sun_path, path.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// Returns zero unless `fd` is an open socket.
ino_t InodeOf(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Descriptor socket,
                   std::function<void(Descriptor)> on_connection, std::function<bool()> may_accept)
    : loop_(loop),
      socket_(std::move(socket)),
      on_connection_(std::move(on_connection)),
      may_accept_(std::move(may_accept)) {
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  loop_.Call([this] {
    retry_timer_ = loop_.At(kNever, [this] { Resume(); });
    Resume();
  });
}

Acceptor::~Acceptor() {
  loop_.Call([this] {
    watch_ = {};
    retry_timer_ = {};
  });
}

void Acceptor::Resume() {
  if (watch_) return;
  watch_ = loop_.Watch(socket_.get(), EPOLLIN, [this](std::uint32_t) { Accept(); });
  retry_timer_.SetTime(watch_ ? kNever : Clock::now() + kRetryInterval);
}

void Acceptor::Accept() {
  if (!may_accept_ || may_accept_()) {
    Descriptor connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection) return on_connection_(std::move(connection));
  }
  // The socket stays readable while a client waits, so watching it now would spin.
  watch_ = {};
  retry_timer_.SetTime(Clock::now() + kRetryInterval);
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(EventLoop& loop,
                                                          const std::filesystem::path& path,
                                                          Access access, Quota quota,
                                                          Handler on_connection) {
  if (std::error_code absent; std::filesystem::is_socket(path, absent)) unlink(path.c_str());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // The file that bind creates starts with the descriptor's mode.
  if (!socket || fchmod(socket.get(), 0600) != 0 || !WithAddress(bind, socket, path)) {
    return FileError("create the socket", path);
  }
  // From here on, a failure removes the file.
  std::unique_ptr<Listener> listener(new Listener(path, quota, std::move(on_connection)));
  if (access.group && chown(path.c_str(), -1, *access.group) != 0) {
    return FileError("give admin_group, which the daemon's user must be in, the socket", path);
  }
  if (chmod(path.c_str(), access.mode) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
    return FileError("listen on", path);
  }
  listener->acceptor_.emplace(loop, std::move(socket),
                              std::bind_front(&Listener::Admit, listener.get()));
  return listener;
}

Listener::~Listener() { unlink(path_.c_str()); }

void Listener::Admit(Descriptor connection) {
  ucred client{};
  socklen_t size = sizeof client;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &client, &size) != 0) return;
  const auto has_room = [&] {
    return quota_.Admits(std::ssize(connections_),
                         std::ranges::count(connections_, client.uid, &Connection::user));
  };
  // gRPC does not report that it has closed a connection. Finding the closed ones takes an fstat
  // for each, so do it only when the quota seems to be used up.
  if (!has_room()) {
    std::erase_if(connections_, [](const Connection& old) { return InodeOf(old.fd) != old.inode; });
    if (!has_room()) return;
  }
  connections_.push_back({connection.get(), InodeOf(connection.get()), client.uid});
  on_connection_(std::move(connection), client.uid);
}

absl::StatusOr<Descriptor> Dial(const std::filesystem::path& path) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || !WithAddress(connect, socket, path)) return FileError("connect to", path);
  return socket;
}

}  // namespace mapperd
