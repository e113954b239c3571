// Accepts connections on a unix socket. gRPC's own listener will not do: it hides who connects, and
// stops for good once the process has run out of descriptors.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/files.h"

namespace mapperd {

// How many connections a socket carries. The last of them are kept for users who have few, so a
// handful of greedy users cannot lock the others out.
struct Quota {
  int total = 0;
  int for_one_user = 0;
  int reserved = 0;  // Part of the total.
  int few = 0;

  bool Admits(int open, int open_by_user) const {
    return open_by_user < few ? open < total
                              : open_by_user < for_one_user && open < total - reserved;
  }
};

class Listener {
 public:
  struct Access {
    mode_t mode = 0600;
    std::optional<gid_t> group;
  };
  // Takes a non-blocking connection, on the listener's thread. The connection counts against the
  // quota until its descriptor is closed, by whomever.
  using Taker = std::function<void(Descriptor)>;

  // Replaces a socket at `path`, but no other kind of file. Nobody can connect before `access` is
  // in force. Connections beyond the quota are closed at once.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const std::filesystem::path& path,
                                                         Access access, Quota quota, Taker take);
  ~Listener();  // Removes the socket.

 private:
  struct Connection {
    int fd;
    ino_t inode;  // Tells it from a later use of the same descriptor number.
    uid_t user;
  };

  Listener(std::filesystem::path path, Descriptor socket, Quota quota, Taker take);
  void Run(const std::stop_token& stop);
  bool Admit(const Descriptor& connection);

  std::filesystem::path path_;
  Descriptor socket_;
  Quota quota_;
  Taker take_;
  std::vector<Connection> connections_;  // Some may have been closed since.
  std::jthread thread_;
};

// A non-blocking connection to whoever listens at `path`.
absl::StatusOr<Descriptor> Dial(const std::filesystem::path& path);

}  // namespace mapperd
