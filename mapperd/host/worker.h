#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

namespace mapperd {

// Runs jobs on a thread of its own, which starts with the first job. Users take turns, and each
// one's jobs run in order. Destruction waits for the job that is running, and drops the rest.
class Worker {
 public:
  static constexpr std::size_t kMostUsers = 256;

  explicit Worker(std::size_t most_waiting) : most_waiting_(most_waiting) {}

  // Returns false, and drops the job, if `most_waiting` of this user's wait already, or if too many
  // other users do.
  [[nodiscard]] bool Add(std::function<void()> job, uid_t user = 0);

 private:
  void Run(const std::stop_token& stop);

  const std::size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::map<uid_t, std::deque<std::function<void()>>> jobs_;  // None is empty.
  std::jthread thread_;
};

}  // namespace mapperd
