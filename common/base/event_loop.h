#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/mutex.h"

struct sd_event;

namespace mapperd {

// A thread that waits for descriptors, timers and posted tasks, built on sd-event. Callbacks run
// one at a time on that thread and must not block: work that blocks belongs in a TaskQueue.
//
// Any thread may call any method. Except for Post, a call from another thread waits for the loop,
// so the caller must not hold a lock that a callback takes.
class EventLoop {
 public:
  // Keeps a callback registered, and must not outlive its loop. Once the destructor returns, the
  // callback is not running on another thread and is never called again. A callback may destroy its
  // own Source.
  class Source {
   public:
    Source() = default;
    explicit operator bool() const { return state_ != nullptr; }

    void SetEvents(std::uint32_t events);  // For Watch. Zero pauses it, hang-ups included.
    void SetTime(Clock::time_point time);  // For At. Arms the timer again; kNever disarms it.

   private:
    friend class EventLoop;
    struct State;
    struct Deleter {
      void operator()(State* state) const;
    };
    std::unique_ptr<State, Deleter> state_;
  };

  // Starts the thread. Throws std::system_error if the process has no descriptor left.
  EventLoop();
  ~EventLoop();  // Runs the tasks that were already posted, and joins the thread.

  void Post(std::function<void()> task);  // Tasks run in the order in which they were posted.
  void Call(const std::function<void()>& task);  // Returns once `task` has run on the loop.

  // Calls `on_ready` with the ready events (EPOLLIN, EPOLLOUT, EPOLLHUP...) for as long as any is
  // ready. Destroy the Source before closing `fd`. The Source is empty if the kernel refuses.
  [[nodiscard]] Source Watch(int fd, std::uint32_t events,
                             std::function<void(std::uint32_t)> on_ready);
  // Calls `on_time` once, within a millisecond after `time`.
  [[nodiscard]] Source At(Clock::time_point time, std::function<void()> on_time);

 private:
  using Timers = std::multimap<Clock::time_point, Source::State*>;

  void Run();
  void RunPostedTasks();

  Descriptor wake_;  // An eventfd, readable while tasks are waiting.
  sd_event* event_ = nullptr;
  Timers timers_;  // Those that are armed. Only the loop's thread uses it.
  Mutex mutex_;
  std::vector<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace mapperd
