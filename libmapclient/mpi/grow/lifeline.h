// The TCP connection between rank 0 of a parent and of its companion. By it each side knows that
// the other lives, with no help from MPI, which would hang, or from mapperd, which may restart.
//
// The parent publishes "VERSION PORT SECRET ADDRESS..." in the directory, for its user alone. Then:
//   companion: SECRET RANKS    when all its ranks have started
//   parent:    JOB             the companion's id with the scheduler
//   parent:    MPI_PORT        when it joins
//   companion: kJoining
//   parent:    kReleased
#pragma once

#include "libmapclient/mpi/grow/channel.h"

namespace mapclient::grow {

inline constexpr char kJoining[] = "joining";
inline constexpr char kReleased[] = "released";

// For a companion that knows it is no longer wanted to write its output and end by itself.
inline constexpr std::chrono::seconds kGrace{30};

// The parent's entry in the directory, for as long as it lasts.
class Invitation {
 public:
  // Waits through an outage of mapperd.
  explicit Invitation(Patience patience);
  Invitation(const Invitation&) = delete;
  Invitation& operator=(const Invitation&) = delete;
  ~Invitation();

  const std::string& name() const { return name_; }
  // The companion's call, or none if the time runs out. Strangers are turned away.
  std::optional<Channel> Answer(int ranks, Patience patience);

 private:
  Fd listener_;
  std::string name_;
  std::string secret_;
};

// The companion's side, up to its first line.
Channel CallParent(const std::string& name, int ranks);

}  // namespace mapclient::grow
