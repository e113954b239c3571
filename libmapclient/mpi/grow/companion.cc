#include "libmapclient/mpi/grow/companion.h"

#include "libmapclient/mpi/grow/rendezvous.h"
#include "libmapclient/mpi/grow/shell.h"
#include "libmapclient/src/signals_blocked.h"

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

// Starts a thread that cancels this companion's job when it is no longer wanted. If the parent dies
// after the join, the companion's ranks hang in MPI, so the job is cancelled at once. After a
// release, or if the join never happened, the job first gets kGracePeriod to end by itself.
void CancelWhenDone(Channel connection, const std::string& job, bool has_joined) {
  StartWithSignalsBlocked([connection = std::move(connection), job, has_joined,
                           environment = OwnEnvironment()]() mutable {
    try {
      if (!has_joined || connection.Read({}) == kReleased)
        std::this_thread::sleep_for(kGracePeriod);
      for (;; std::this_thread::sleep_for(10s)) {
        Run({ValueOf(environment, kOwnCancelVariable), job}, environment, {});
      }
    } catch (const std::exception&) {
      return;  // No process can be started, so the job will run until its time limit.
    }
  }).detach();
}

}  // namespace

MPI_Comm ConnectToParent(const Communicator& world, const std::string& parent) {
  MPI_Comm intercomm = MPI_COMM_NULL;
  if (parent == kSpawned) {
    CheckMpi(MPI_Comm_get_parent(&intercomm));
    if (intercomm != MPI_COMM_NULL) return intercomm;
    throw GrowError(MAPC_GROW_ERR_LOST,
                    std::string(kParentVariable) + " is set, but MPI has no parent");
  }
  Channel connection;
  std::optional<std::string> job, port;
  CheckMpi(MPI_Barrier(world.comm()));
  const auto await_port = [&] {
    connection = OpenControlConnection(parent, world.size());
    job = connection.Read({});
    port = connection.Read({});
    if (port) return 0;
    if (job) CancelWhenDone(std::move(connection), *job, false);
    throw GrowError(MAPC_GROW_ERR_LOST, "the parent has ended, or has withdrawn its request");
  };
  // kSleep includes a barrier, so rank 0 sends kJoining only if all ranks are still alive.
  world.RunOnRoot(await_port, Communicator::Wait::kSleep);
  world.RunOnRoot([&] {
    connection.Write(kJoining);
    CancelWhenDone(std::move(connection), *job, true);
    return 0;
  });
  CheckMpi(MPI_Comm_connect(port.value_or("").c_str(), Info("timeout", kConnectSeconds).get(), 0,
                            world.comm(), &intercomm));
  return intercomm;
}

}  // namespace mapclient::grow
