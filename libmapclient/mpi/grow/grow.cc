// The functions of mapclient_grow.h, and the collective steps by which a parent and its companion
// connect.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <utility>

#include "libmapclient/mpi/grow/collective.h"
#include "libmapclient/mpi/grow/node_source.h"
#include "libmapclient/mpi/grow/rendezvous.h"
#include "libmapclient/mpi/grow/shell.h"
#include "libmapclient/src/signals_blocked.h"

using namespace mapclient;
using namespace mapclient::grow;

struct mapc_grow {
  explicit mapc_grow(MPI_Comm comm) : own_side(comm) {}

  Communicator own_side;
  std::unique_ptr<NodeSource> source;  // Only rank 0 of the parent has `source` and `port`.
  std::string port;
  bool is_ready = false;
  std::optional<GrowError> failure;
  MPI_Comm intercomm = MPI_COMM_NULL;
  MPI_Comm all = MPI_COMM_NULL;  // Set once the two sides are joined.
};

namespace {

using namespace std::chrono_literals;

// The timeout of MPI_Comm_accept and MPI_Comm_connect. It can be short, since each side has just
// heard from the other.
constexpr char kConnectSeconds[] = "30";

thread_local std::array<char, 1024> last_error{};
std::atomic_flag has_called_init;

// Replaces control characters. The text may quote a scheduler or an argument, and must go into a
// log as one line.
void SetError(std::string_view text) {
  last_error = {};
  std::ranges::replace_copy_if(
      text.substr(0, last_error.size() - 1), last_error.begin(),
      [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
}

template <typename Work>
mapc_grow_status Guarded(Work work) {
  try {
    work();
    return MAPC_GROW_OK;
  } catch (const GrowError& failure) {
    SetError(failure.what());
    return failure.status;
  } catch (const std::exception& error) {
    SetError(error.what());
    return MAPC_GROW_ERR_SYSTEM;
  }
}

void RequireMpi() {
  int has_begun = 0, has_ended = 0;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  Require(has_begun && !has_ended, "call this between MPI_Init and MPI_Finalize");
}

void ClosePort(mapc_grow& grow) {
  if (!grow.port.empty()) MPI_Close_port(std::exchange(grow.port, "").c_str());
}

// Runs a step of a request that has not been joined. If the step fails, the request is withdrawn,
// and every later step fails with the same error.
template <typename Step>
void Advance(mapc_grow& grow, Step step) {
  Require(grow.all == MPI_COMM_NULL, "the request has been joined already");
  if (grow.failure) throw GrowError(*grow.failure);
  try {
    step();
  } catch (const std::exception&) {
    grow.failure = CurrentError();
    grow.source.reset();
    throw;
  }
}

void Spawn(mapc_grow& grow, JoinPlan& plan) {
  std::vector<char*> arguments = ToArgv(plan.spawn_command);
  arguments.push_back(nullptr);  // On other ranks than 0 the command is empty, and MPI ignores it.
  std::optional<Info> info;
  if (grow.own_side.is_root()) info.emplace("host", plan.hosts);

  CheckMpi(MPI_Comm_spawn(arguments[0], arguments.data() + 1, plan.ranks,
                          info ? info->get() : MPI_INFO_NULL, 0, grow.own_side.comm(),
                          &grow.intercomm, MPI_ERRCODES_IGNORE));
}

void Accept(mapc_grow& grow) {
  const int error = MPI_Comm_accept(grow.port.c_str(), Info("timeout", kConnectSeconds).get(), 0,
                                    grow.own_side.comm(), &grow.intercomm);
  if (error == MPI_SUCCESS) return;
  // Leave the port open and forget it. If MPI reused it, a late message from this companion could
  // be mistaken for the next companion's.
  grow.port.clear();
  throw GrowError(MAPC_GROW_ERR_LOST, "the companion did not connect");
}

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

// Waits until the parent joins, and returns the intercommunicator. `parent` is the value of
// kParentVariable. Under a scheduler, it also starts a thread that cancels the companion's job once
// the parent has gone.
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

}  // namespace

const char* mapc_grow_error(void) { return last_error.data(); }

mapc_grow_status mapc_grow_init(mapc_grow** grow, MPI_Comm* all) {
  return Guarded([&] {
    Require(grow && all, "an argument is NULL");
    RequireMpi();
    const char* parent = std::getenv(kParentVariable);
    if (!parent) {
      *grow = nullptr;
      *all = MPI_COMM_WORLD;
      return;
    }
    Require(!has_called_init.test_and_set(), "mapc_grow_init has been called already");
    auto handle = std::make_unique<mapc_grow>(MPI_COMM_WORLD);
    handle->intercomm = ConnectToParent(handle->own_side, parent);
    *all = handle->all = handle->own_side.Merge(handle->intercomm, true);
    *grow = handle.release();
  });
}

mapc_grow_status mapc_grow_request(MPI_Comm comm, const mapc_grow_options* options, size_t size,
                                   mapc_grow** grow) {
  return Guarded([&] {
    Require(grow, "an argument is NULL");
    RequireMpi();
    // Such a companion would act as a parent, and so would its own companion, without end.
    Require(!std::getenv(kParentVariable) || has_called_init.test(),
            "this job is a companion, and has not called mapc_grow_init");
    auto handle = std::make_unique<mapc_grow>(comm);

    const Words hosts = handle->own_side.GatherHosts();
    handle->own_side.RunOnRoot([&] {
      Require(options && size >= sizeof *options, "the options are NULL, or their size is wrong");
      handle->port = OpenPort();
      try {
        GrowRequest request = MakeRequest(*options, hosts);
        handle->source =
            (request.provider == Provider::kSpawn ? MakeHostListSource
                                                  : MakeSchedulerSource)(std::move(request));
      } catch (const std::exception&) {
        ClosePort(*handle);
        throw;
      }
      return 0;
    });
    *grow = handle.release();
  });
}

mapc_grow_status mapc_grow_test(mapc_grow* grow, int* ready) {
  return Guarded([&] {
    Require(grow && ready, "an argument is NULL");
    *ready = 0;
    Advance(*grow, [&] {
      *ready = grow->own_side.RunOnRoot([&] { return grow->source->IsReady(); });
      grow->is_ready = *ready;
    });
  });
}

mapc_grow_status mapc_grow_join(mapc_grow* grow, MPI_Comm* all) {
  return Guarded([&] {
    Require(grow && all, "an argument is NULL");
    Require(grow->is_ready || grow->failure, "mapc_grow_test has not said ready");
    Advance(*grow, [&] {
      // Wait for all ranks before the companion starts its timeout.
      CheckMpi(MPI_Barrier(grow->own_side.comm()));
      JoinPlan plan;
      const bool spawns = grow->own_side.RunOnRoot([&] {
        plan = grow->source->BeginJoin(grow->port);
        return !plan.spawn_command.empty();
      });
      spawns ? Spawn(*grow, plan) : Accept(*grow);
      *all = grow->all = grow->own_side.Merge(grow->intercomm, false);
    });
  });
}

mapc_grow_status mapc_grow_cancel(mapc_grow** grow) {
  return Guarded([&] {
    Require(grow, "an argument is NULL");
    if (!*grow) return;
    RequireMpi();
    Require((*grow)->all == MPI_COMM_NULL, "the request has been joined: release it");
    const std::unique_ptr<mapc_grow> owned(std::exchange(*grow, nullptr));
    ClosePort(*owned);
  });
}

mapc_grow_status mapc_grow_release(mapc_grow** grow) {
  return Guarded([&] {
    Require(grow, "an argument is NULL");
    if (!*grow) return;
    RequireMpi();
    Require((*grow)->all != MPI_COMM_NULL, "the request has not been joined: cancel it");
    const std::unique_ptr<mapc_grow> owned(std::exchange(*grow, nullptr));
    ClosePort(*owned);
    MPI_Comm_set_errhandler(owned->all, MPI_ERRORS_RETURN);
    CheckMpi(MPI_Barrier(owned->all));  // MPICH's disconnect does not wait for the other side.
    CheckMpi(MPI_Comm_disconnect(&owned->all));
    CheckMpi(MPI_Comm_disconnect(&owned->intercomm));
    if (owned->source) owned->source->Release();
  });
}
