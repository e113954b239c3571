#include "mapperd/host/worker.h"

#include <utility>

namespace mapperd {

bool Worker::Add(std::function<void()> job, uid_t user) {
  const std::lock_guard lock(mutex_);
  if (jobs_.contains(user) ? jobs_[user].size() >= most_waiting_ : jobs_.size() >= kMostUsers) {
    return false;
  }
  jobs_[user].push_back(std::move(job));
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Worker::Run, this));
  wake_.notify_one();
  return true;
}

void Worker::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  uid_t last = 0;
  while (wake_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    auto turn = jobs_.upper_bound(last);
    if (turn == jobs_.end()) turn = jobs_.begin();
    last = turn->first;
    std::function<void()> job = std::move(turn->second.front());
    turn->second.pop_front();
    if (turn->second.empty()) jobs_.erase(turn);
    lock.unlock();
    std::exchange(job, nullptr)();  // It may own a map, which takes a while to free.
    lock.lock();
  }
}

}  // namespace mapperd
