#include "libmapclient/mpi/grow/companion.h"

#include "libmapclient/mpi/grow/lifeline.h"
#include "libmapclient/mpi/grow/quiet_thread.h"
#include "libmapclient/mpi/grow/shell.h"

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

// The ranks of a companion whose parent has died are stuck in MPI, so the scheduler must end them.
void CancelWhenDone(Channel lifeline, const std::string& job, bool has_joined) {
  QuietThread([lifeline = std::move(lifeline), job, has_joined,
               environment = OwnEnvironment()]() mutable {
    try {
      if (!has_joined || lifeline.Read({}) == kReleased) std::this_thread::sleep_for(kGrace);
      for (;; std::this_thread::sleep_for(10s)) {
        Run({ValueOf(environment, kOwnCancelVariable), job}, environment, {});
      }
    } catch (const std::exception&) {
      return;  // No process can be started. The job's time limit is what is left.
    }
  }).detach();
}

}  // namespace

MPI_Comm ReachParent(const Team& world, const std::string& parent) {
  MPI_Comm bridge = MPI_COMM_NULL;
  if (parent == kSpawned) {
    CheckMpi(MPI_Comm_get_parent(&bridge));
    if (bridge != MPI_COMM_NULL) return bridge;
    throw Failure(MAPC_GROW_ERR_LOST,
                  std::string(kParentVariable) + " is set, but MPI has no parent");
  }
  Channel lifeline;
  std::optional<std::string> job, port;
  CheckMpi(MPI_Barrier(world.comm()));
  const auto await_port = [&] {
    lifeline = CallParent(parent, world.size());
    job = lifeline.Read({});
    port = lifeline.Read({});
    if (port) return 0;
    if (job) CancelWhenDone(std::move(lifeline), *job, false);
    throw Failure(MAPC_GROW_ERR_LOST, "the parent has ended, or has withdrawn its request");
  };
  // Rank 0 gets past the barrier in this only if all ranks still live.
  world.Follow(await_port, Team::Wait::kAsleep);
  world.Follow([&] {
    lifeline.Write(kJoining);
    CancelWhenDone(std::move(lifeline), *job, true);
    return 0;
  });
  CheckMpi(MPI_Comm_connect(port.value_or("").c_str(), Info("timeout", kConnectSeconds).get(), 0,
                            world.comm(), &bridge));
  return bridge;
}

}  // namespace mapclient::grow
