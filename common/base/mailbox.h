#pragma once

#include <condition_variable>
#include <stop_token>
#include <utility>

#include "common/base/clock.h"
#include "common/base/mutex.h"

namespace mapperd {

// The pending input of one thread. Senders merge their input into a single value, so a busy
// receiver finds the latest state and never a backlog. Any thread may call any method.
template <typename Mail>
class Mailbox {
 public:
  // Calls `edit(Mail&)` under the mailbox's lock, and wakes the receiver.
  template <typename Edit>
  void Post(Edit edit) {
    const MutexLock lock(mutex_);
    edit(mail_);
    has_mail_ = true;
    wake_.notify_one();
  }

  // Waits for a Post, `deadline` or `stop`. Returns the mail, and leaves an empty value behind.
  Mail Take(const std::stop_token& stop, Clock::time_point deadline = kNever) {
    const MutexLock lock(mutex_);
    wake_.wait_until(mutex_, stop, deadline, [&] {
      mutex_.AssumeHeld();
      return has_mail_;
    });
    has_mail_ = false;
    return std::exchange(mail_, {});
  }

  // Returns `predicate(const Mail&)`, without taking the mail.
  template <typename Predicate>
  bool Peek(Predicate predicate) const {
    const MutexLock lock(mutex_);
    return predicate(mail_);
  }

 private:
  mutable Mutex mutex_;
  std::condition_variable_any wake_;
  Mail mail_ ABSL_GUARDED_BY(mutex_) = {};
  bool has_mail_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace mapperd
