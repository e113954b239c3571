#include "libmapclient/module/follower.h"

#include <unistd.h>

#include <condition_variable>
#include <random>

#include "libmapclient/module/assembler.h"

namespace mapclient {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr char kPath[] = "/mapperd.v1.MapFiles/Follow";
constexpr Clock::duration kShortestPause = 50ms;
constexpr Clock::duration kLongestPause = 1s;
constexpr Clock::duration kLongestPauseAfterAnswer = 10s;  // Those attempts cost the daemon work.

// Returns why the call ended.
mapc_status FollowOneCall(Call& call, Assembler& assembler, const Module::Listener& listener) {
  if (call.Start(assembler.Restart())) {
    while (const auto message = call.Receive(assembler.is_at_rest() ? Call::Wait::kForEver
                                                                    : Call::Wait::kWhileDue)) {
      std::shared_ptr<const FetchedMap> map;
      const mapc_status status = assembler.Add(*message, map);
      if (status != MAPC_OK && status != MAPC_ERR_NO_MAP) return status;
      if (map || status == MAPC_ERR_NO_MAP) listener(status, std::move(map));
    }
  }
  const mapc_status status = call.Finish();
  if (status != MAPC_OK) return status;
  return assembler.is_at_rest() ? MAPC_ERR_REMOTE : MAPC_ERR_DAMAGED;
}

void Pause(const std::stop_token& stop, Clock::duration time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

void FollowMaps(const std::stop_token& stop, const Target& target, FetchedMap::Files held,
                const Module::Listener& listener) {
  Assembler assembler(std::move(held));
  // A job's ranks lose their daemon together, and must not come back together.
  std::minstd_rand random(gettid() + Clock::now().time_since_epoch().count());
  Clock::duration pause = kShortestPause;
  while (!stop.stop_requested()) {
    const Clock::time_point start = Clock::now();
    mapc_status status = MAPC_OK;
    bool was_answered = true;
    try {
      const std::unique_ptr<Call> call = Call::Create(target, kPath, stop);
      status = FollowOneCall(*call, assembler, listener);
      was_answered = status != MAPC_ERR_REMOTE || call->has_shaken_hands();
    } catch (const std::exception&) {
      status = MAPC_ERR_SYSTEM;
    }
    listener(status, nullptr);
    const auto longest = was_answered ? kLongestPauseAfterAnswer : kLongestPause;
    pause = Clock::now() - start > longest ? kShortestPause : std::min(2 * pause, longest);
    Pause(stop, pause * std::uniform_int_distribution(50, 100)(random) / 100);
  }
}

}  // namespace mapclient
