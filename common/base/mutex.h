// std::mutex with the annotations of Clang's thread-safety analysis, which `tools/dev lint` runs.
// Mark each guarded member ABSL_GUARDED_BY(mutex_), and each function that needs the lock
// ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_). docs/architecture.md gives the lock order.
//
// absl::Mutex has the annotations too, but ThreadSanitizer cannot see inside Debian's build of it.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace mapperd {

// To wait, pass the locked Mutex itself to a std::condition_variable_any.
class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

  // Tells the analysis that the lock is held, inside a lambda whose caller holds it.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.lock();
  }
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;

 private:
  Mutex& mutex_;
};

}  // namespace mapperd
