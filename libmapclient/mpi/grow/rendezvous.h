// The control connection: a TCP connection between rank 0 of the parent and rank 0 of its
// companion. It tells each side that the other is alive. MPI cannot do that, since it hangs on a
// dead peer, and nor can mapperd, which may restart.
//
// The parent publishes "VERSION PORT SECRET ADDRESS..." in the directory of port names, visible
// only to its own user. The companion connects, and these lines follow:
//   companion: SECRET RANKS    when all its ranks have started
//   parent:    JOB             the scheduler's id for the companion's job
//   parent:    MPI_PORT        when the parent calls mapc_grow_join
//   companion: kJoining
//   parent:    kReleased       when the parent calls mapc_grow_release
#pragma once

#include "libmapclient/mpi/grow/channel.h"

namespace mapclient::grow {

inline constexpr char kJoining[] = "joining";
inline constexpr char kReleased[] = "released";

// How long a companion that is no longer wanted may take to write its output and exit.
inline constexpr std::chrono::seconds kGracePeriod{30};

// The parent's listening socket, and its entry in the directory. The destructor withdraws the
// entry.
class Rendezvous {
 public:
  // Publishes the entry. While mapperd is down, it retries for up to five minutes.
  explicit Rendezvous(WaitLimit limit);
  ~Rendezvous();

  const std::string& name() const { return name_; }
  // Returns the companion's connection, or nothing at the deadline. Connections without the secret
  // are closed. Throws if the companion does not have `ranks` ranks.
  std::optional<Channel> AcceptCompanion(int ranks, WaitLimit limit);

 private:
  Descriptor listener_;
  std::string name_;
  std::string secret_;
};

// The companion's side: looks up the parent's entry `name`, connects, and sends the first line.
Channel OpenControlConnection(const std::string& name, int ranks);

}  // namespace mapclient::grow
