#include "common/base/threads.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace mapperd {

void ParallelForOnCores(std::size_t count, const std::function<void(std::size_t)>& job) {
  // Routing is bound by memory beyond a few cores, and the node may be running jobs.
  constexpr std::size_t kMaxThreads = 8;
  const auto threads =
      std::min<std::size_t>({count, std::thread::hardware_concurrency(), kMaxThreads});
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) job(i);
  };
  std::vector<std::jthread> helpers;
  for (std::size_t i = 1; i < threads; ++i) helpers.emplace_back(work);
  work();
}

}  // namespace mapperd
