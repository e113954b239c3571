#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <thread>

#include "common/base/mutex.h"

namespace mapperd {

// Runs tasks that may block, one at a time, on a thread that starts with the first task. Each
// user's tasks run in order, and users are served round-robin. The destructor waits for the running
// task and drops the others.
class TaskQueue {
 public:
  static constexpr std::size_t kMaxUsers = 256;

  explicit TaskQueue(std::size_t max_waiting) : max_waiting_(max_waiting) {}

  // Returns false, and drops the task, if `max_waiting` tasks of this user are already waiting, or
  // if kMaxUsers other users have tasks waiting. Any thread may call it.
  [[nodiscard]] bool Add(std::function<void()> task, uid_t user = 0);

 private:
  // Blocks until there is a task. Returns null once `stop` is requested.
  std::function<void()> TakeNext(const std::stop_token& stop);

  const std::size_t max_waiting_;
  Mutex mutex_;
  std::condition_variable_any wake_;
  // A user with no waiting task has no entry.
  std::map<uid_t, std::deque<std::function<void()>>> tasks_ ABSL_GUARDED_BY(mutex_);
  uid_t last_user_ ABSL_GUARDED_BY(mutex_) = 0;
  std::jthread thread_;
};

}  // namespace mapperd
