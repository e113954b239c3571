#pragma once

#include <sys/eventfd.h>

#include <functional>
#include <mutex>
#include <vector>

#include "common/base/files.h"

namespace mapperd::requests {

// Tasks for a thread that sleeps in poll. Any thread may post.
class Inbox {
 public:
  using Task = std::function<void()>;

  int fd() const { return bell_.get(); }  // Readable while tasks wait. Negative if there is none.

  void Post(Task task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    eventfd_write(fd(), 1);
  }

  std::vector<Task> Take() {
    const std::lock_guard lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(fd(), &rings);
    return std::exchange(tasks_, {});
  }

 private:
  const Descriptor bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::vector<Task> tasks_;
};

}  // namespace mapperd::requests
