// Hands values from the threads under test to the test's thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <stdexcept>

#include "common/base/mutex.h"
#include "tools/sim/process.h"

namespace mapperd::test {

template <typename T>
class Channel {
 public:
  void Add(T value) {
    const MutexLock lock(mutex_);
    values_.push_back(std::move(value));
    added_.notify_all();
  }

  // Waits for the oldest value. Throws if none comes.
  T Take() {
    const MutexLock lock(mutex_);
    const bool has_value = added_.wait_for(mutex_, kDeadline, [&] {
      mutex_.AssumeHeld();
      return !values_.empty();
    });
    if (!has_value) throw std::runtime_error("nothing came in time");
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

 private:
  Mutex mutex_;
  std::condition_variable_any added_;
  std::deque<T> values_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mapperd::test
