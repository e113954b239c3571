#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>

#include "mapperd/host/clock.h"

namespace mapperd {

// The work that waits for one thread. Senders merge theirs into a single value, so a busy receiver
// finds the latest state, never a backlog.
template <typename Mail>
class Mailbox {
 public:
  template <typename Edit>
  void Post(Edit edit) {
    const std::lock_guard lock(mutex_);
    edit(mail_);
    has_mail_ = true;
    wake_.notify_one();
  }

  // Waits for mail, `deadline` or `stop`, and takes what is there.
  Mail Take(const std::stop_token& stop, Clock::time_point deadline = kNever) {
    std::unique_lock lock(mutex_);
    wake_.wait_until(lock, stop, deadline, [&] { return has_mail_; });
    has_mail_ = false;
    return std::exchange(mail_, {});
  }

  template <typename Question>
  bool Peek(Question question) const {
    const std::lock_guard lock(mutex_);
    return question(mail_);
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  Mail mail_;
  bool has_mail_ = false;
};

}  // namespace mapperd
