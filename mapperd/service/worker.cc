#include "mapperd/service/worker.h"

namespace mapperd {

bool Worker::Add(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  if (jobs_.size() >= most_waiting_) return false;
  jobs_.push_back(std::move(job));
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Worker::Run, this));
  wake_.notify_one();
  return true;
}

void Worker::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
}

}  // namespace mapperd
