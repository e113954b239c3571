#include "common/base/listener.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

namespace mapperd {
namespace {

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

ino_t InodeOf(int fd) {
  struct stat about{};
  return fstat(fd, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::filesystem::path& path,
                                                          Access access, Quota quota, Taker take) {
  if (std::error_code absent; std::filesystem::is_socket(path, absent)) unlink(path.c_str());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // The file that bind makes starts with the descriptor's mode.
  if (!socket || fchmod(socket.get(), 0600) != 0 || !WithAddress(bind, socket, path)) {
    return FileError("create the socket", path);
  }
  std::unique_ptr<Listener> listener(new Listener(path, std::move(socket), quota, std::move(take)));
  if (access.group && chown(path.c_str(), -1, *access.group) != 0) {
    return FileError("give admin_group, which the daemon's user must be in, the socket", path);
  }
  if (chmod(path.c_str(), access.mode) != 0 || listen(listener->socket_.get(), SOMAXCONN) != 0) {
    return FileError("listen on", path);
  }
  listener->thread_ = std::jthread(std::bind_front(&Listener::Run, listener.get()));
  return listener;
}

Listener::Listener(std::filesystem::path path, Descriptor socket, Quota quota, Taker take)
    : path_(std::move(path)), socket_(std::move(socket)), quota_(quota), take_(std::move(take)) {}

Listener::~Listener() {
  unlink(path_.c_str());
  thread_.request_stop();
  shutdown(socket_.get(), SHUT_RDWR);  // Wakes accept.
}

void Listener::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Descriptor connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection) {
      if (Admit(connection)) take_(std::move(connection));
    } else if (!stop.stop_requested()) {
      // Out of descriptors or memory. Callers wait in the backlog until some come free.
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
}

bool Listener::Admit(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  const auto has_room = [&] {
    return quota_.Admits(std::ssize(connections_),
                         std::ranges::count(connections_, peer.uid, &Connection::user));
  };
  // gRPC does not say when it closes a connection, so look, but only when the answer matters.
  if (!has_room()) {
    std::erase_if(connections_, [](const Connection& old) { return InodeOf(old.fd) != old.inode; });
    if (!has_room()) return false;
  }
  connections_.push_back({connection.get(), InodeOf(connection.get()), peer.uid});
  return true;
}

absl::StatusOr<Descriptor> Dial(const std::filesystem::path& path) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || !WithAddress(connect, socket, path)) return FileError("connect to", path);
  return socket;
}

}  // namespace mapperd
