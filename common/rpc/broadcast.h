#pragma once

#include <algorithm>
#include <deque>
#include <mutex>

#include "common/rpc/rpc_server.h"

namespace mapperd {

// Numbered messages that watchers read, each at its own pace. Any thread may use it.
class Broadcast {
 public:
  void Add(const std::string& message) {
    const std::lock_guard lock(mutex_);
    kept_.push_back(std::make_shared<std::vector<std::string>>(1, message));
    if (kept_.size() > RpcServer::kBroadcastsKept) kept_.pop_front();
    ++count_;
  }

  // Where a new watcher starts.
  std::uint64_t Newest() const {
    const std::lock_guard lock(mutex_);
    return std::max<std::uint64_t>(count_, 1) - 1;
  }

  // The message numbered `next`, or the newest if that is gone, or null if it is yet to come.
  // Moves `next` past it.
  Reply Take(std::uint64_t& next) const {
    const std::lock_guard lock(mutex_);
    if (next == count_) return nullptr;
    if (count_ - next > kept_.size()) next = count_ - 1;
    return kept_[kept_.size() - (count_ - next++)];
  }

 private:
  mutable std::mutex mutex_;
  std::deque<Reply> kept_;
  std::uint64_t count_ = 0;
};

}  // namespace mapperd
