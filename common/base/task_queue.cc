#include "common/base/task_queue.h"

#include <utility>

namespace mapperd {

bool TaskQueue::Add(std::function<void()> task, uid_t user) {
  const MutexLock lock(mutex_);
  if (tasks_.contains(user) ? tasks_[user].size() >= max_waiting_ : tasks_.size() >= kMaxUsers) {
    return false;
  }
  tasks_[user].push_back(std::move(task));
  if (!thread_.joinable()) {
    // A task is run and freed outside the lock: it may own a map, which takes a while to free.
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (const std::function<void()> next = TakeNext(stop)) next();
    });
  }
  wake_.notify_one();
  return true;
}

std::function<void()> TaskQueue::TakeNext(const std::stop_token& stop) {
  const MutexLock lock(mutex_);
  wake_.wait(mutex_, stop, [&] {
    mutex_.AssumeHeld();
    return !tasks_.empty();
  });
  if (stop.stop_requested()) return nullptr;
  auto turn = tasks_.upper_bound(last_user_);
  if (turn == tasks_.end()) turn = tasks_.begin();
  last_user_ = turn->first;
  std::function<void()> task = std::move(turn->second.front());
  turn->second.pop_front();
  if (turn->second.empty()) tasks_.erase(turn);
  return task;
}

}  // namespace mapperd
