// The entry point of libmapclient's gRPC module, and the thread that follows a daemon's maps from
// one connection to the next.
#include <grpc/support/log.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <condition_variable>
#include <random>
#include <thread>

#include "libmapclient/module/assembler.h"
#include "libmapclient/module/call.h"
#include "libmapclient/src/signals_blocked.h"

namespace mapclient {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr char kPath[] = "/mapperd.v1.MapFiles/Follow";
constexpr Clock::duration kMinBackoff = 50ms;
constexpr Clock::duration kMaxBackoff = 1s;
// An attempt that reaches the daemon costs it work, so those attempts are made less often.
constexpr Clock::duration kMaxBackoffAfterAnswer = 10s;

// Initializes gRPC so that it logs nothing.
void StartGrpcOnce() {
  [[maybe_unused]] static const bool done = [] {
    gpr_set_log_function([](gpr_log_func_args*) {});
    grpc_init();  // Never shut down: that can block on a name server, or until a poll times out.
    return true;
  }();
}

// Returns why the call ended.
mapc_status FollowOneCall(Call& call, Assembler& assembler, const Module::Listener& listener) {
  if (call.Start(assembler.Restart())) {
    while (const auto message = call.Receive(assembler.is_idle() ? Call::Wait::kForEver
                                                                 : Call::Wait::kWithTimeout)) {
      std::shared_ptr<const FetchedMap> map;
      const mapc_status status = assembler.Add(*message, map);
      if (status != MAPC_OK && status != MAPC_ERR_NO_MAP) return status;
      if (map || status == MAPC_ERR_NO_MAP) listener(status, std::move(map));
    }
  }
  const mapc_status status = call.Finish();
  if (status != MAPC_OK) return status;
  return assembler.is_idle() ? MAPC_ERR_REMOTE : MAPC_ERR_DAMAGED;
}

void Sleep(const std::stop_token& stop, Clock::duration time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

// Does the work of Module::Follow on the calling thread, until `stop` is requested.
void FollowMaps(const std::stop_token& stop, const Target& target, FetchedMap::Files held,
                const Module::Listener& listener) {
  Assembler assembler(std::move(held));
  // All of a job's ranks lose their connections together. Jitter spreads out their reconnections.
  std::minstd_rand random(gettid() + Clock::now().time_since_epoch().count());
  Clock::duration backoff = kMinBackoff;
  while (!stop.stop_requested()) {
    const Clock::time_point start = Clock::now();
    mapc_status status = MAPC_OK;
    bool was_answered = true;
    try {
      StartGrpcOnce();
      // Pick up a renewed credential. If it cannot be read, the old credential stays in use.
      if (target.keyring) target.keyring->Refresh().IgnoreError();
      Call call(target, kPath, stop);
      status = FollowOneCall(call, assembler, listener);
      was_answered = status != MAPC_ERR_REMOTE || call.did_handshake();
    } catch (const std::exception&) {
      status = MAPC_ERR_SYSTEM;
    }
    listener(status, nullptr);
    const auto max_backoff = was_answered ? kMaxBackoffAfterAnswer : kMaxBackoff;
    backoff = Clock::now() - start > max_backoff ? kMinBackoff : std::min(2 * backoff, max_backoff);
    Sleep(stop, backoff * std::uniform_int_distribution(50, 100)(random) / 100);
  }
}

class ThreadTask final : public RemoteTask {
 public:
  explicit ThreadTask(std::function<void(std::stop_token)> work) {
    const SignalsBlocked blocked;
    thread_ = std::jthread(std::move(work));
  }

  // Signals are blocked because cancelling a call may start one of gRPC's threads. Thread
  // cancellation is disabled because join is a cancellation point, and cancellation inside a
  // destructor would terminate the program.
  ~ThreadTask() override {
    const SignalsBlocked blocked;
    int before = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    thread_ = {};
    pthread_setcancelstate(before, nullptr);
  }

 private:
  std::jthread thread_;
};

class GrpcModule final : public Module {
 public:
  mapc_status Follow(const RemoteDaemon& daemon, const FetchedMap::Files& held, Listener listener,
                     std::unique_ptr<RemoteTask>& task) const override {
    Target target;
    if (const mapc_status parsed = Target::Parse(daemon, target); parsed != MAPC_OK) return parsed;
    // The thread moves the files out of the closure, so that they are freed once out of date.
    task = std::make_unique<ThreadTask>([=, files = held](const std::stop_token& stop) mutable {
      FollowMaps(stop, target, std::move(files), listener);
    });
    return MAPC_OK;
  }
};

constinit const GrpcModule kModule;

}  // namespace

const Module* mapclient_module_1() {
  // This comes before any use of OpenSSL. If the program exits with a watch open, OpenSSL's atexit
  // handler would free what our threads are using.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  return &kModule;
}

}  // namespace mapclient
