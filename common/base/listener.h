// The daemon's listening sockets: the accept loop for unix and TCP alike, and the listener for a
// unix socket.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/event_loop.h"
#include "common/base/files.h"

namespace mapperd {

// Accepts connections on an EventLoop. While the process is out of descriptors or memory, clients
// wait in the kernel's backlog and the acceptor keeps retrying.
//
// Any thread may create or destroy an Acceptor. No callback runs after the destructor returns.
class Acceptor {
 public:
  // `socket` is already listening. `on_connection` gets each connection as a non-blocking
  // descriptor. `may_accept`, if given, is asked first, and false leaves the client in the backlog
  // until the next retry. Both callbacks run on `loop`, which must outlive the acceptor.
  Acceptor(EventLoop& loop, Descriptor socket, std::function<void(Descriptor)> on_connection,
           std::function<bool()> may_accept = nullptr);
  ~Acceptor();

  // Retries now, for example because `may_accept` has become true. Call it on the loop.
  void Resume();

 private:
  void Accept();

  EventLoop& loop_;
  const Descriptor socket_;
  const std::function<void(Descriptor)> on_connection_;
  const std::function<bool()> may_accept_;
  EventLoop::Source watch_;  // Empty during the wait for a retry.
  EventLoop::Source retry_timer_;
};

// Limits how many connections or streams are open at once. The last `reserved` slots are only for
// users who hold fewer than `few` slots, so that a handful of greedy users cannot lock the others
// out.
struct Quota {
  int total = 0;
  int for_one_user = 0;
  int reserved = 0;  // Included in `total`.
  int light_user_limit = 0;

  // Whether a user who holds `open_by_user` of the `open` slots may take one more.
  bool Admits(int open, int open_by_user) const {
    return open_by_user < light_user_limit ? open < total
                                           : open_by_user < for_one_user && open < total - reserved;
  }
};

// Listens on a unix socket, and shares its connections out among local users. gRPC's own listener
// cannot do this job: it hides which user connects, and it stops accepting permanently once the
// process has run out of descriptors.
//
// Any thread may start or destroy a Listener.
class Listener {
 public:
  // The permissions of the socket file.
  struct Access {
    mode_t mode = 0600;
    std::optional<gid_t> group;
  };
  // Runs on the loop, and gets a non-blocking connection with the user who made it. The connection
  // counts against the quota until its descriptor is closed, whoever closes it.
  using Handler = std::function<void(Descriptor connection, uid_t user)>;

  // Replaces a socket at `path`, but no other kind of file. Nobody can connect before `access` is
  // in force. Connections beyond the quota are closed at once. `loop` must outlive the listener.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(EventLoop& loop,
                                                         const std::filesystem::path& path,
                                                         Access access, Quota quota,
                                                         Handler on_connection);
  ~Listener();  // Removes the socket file. The handler is not called afterwards.

 private:
  struct Connection {
    int fd;
    ino_t inode;  // Tells the connection from a later use of the same descriptor number.
    uid_t user;
  };

  Listener(std::filesystem::path path, Quota quota, Handler on_connection)
      : path_(std::move(path)), quota_(quota), on_connection_(std::move(on_connection)) {}

  void Admit(Descriptor connection);

  const std::filesystem::path path_;
  const Quota quota_;
  const Handler on_connection_;
  std::vector<Connection> connections_;  // May include connections that have since been closed.
  std::optional<Acceptor> acceptor_;
};

// Connects to the unix socket at `path`, and returns a non-blocking descriptor.
absl::StatusOr<Descriptor> Dial(const std::filesystem::path& path);

}  // namespace mapperd
