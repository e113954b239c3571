#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace mapperd {

// Runs jobs in order on a thread of its own, which starts with the first job. Destruction waits for
// the job that is running, and drops the rest.
class Worker {
 public:
  explicit Worker(std::size_t most_waiting) : most_waiting_(most_waiting) {}

  // Returns false, and drops the job, if too many wait already.
  [[nodiscard]] bool Add(std::function<void()> job);

 private:
  void Run(const std::stop_token& stop);

  const std::size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::function<void()>> jobs_;
  std::jthread thread_;
};

}  // namespace mapperd
