// Lets a callback post to an EventLoop safely, even after the callback's owner has been destroyed.
#pragma once

#include "common/base/event_loop.h"

namespace mapperd::requests {

// Copies share one state, and any thread may use them. Once a task on the loop has called Cancel,
// no task of this handle runs any more, and the loop itself may be destroyed.
class LoopHandle {
 public:
  explicit LoopHandle(EventLoop& loop) : state_(std::make_shared<State>(&loop)) {}

  void Post(std::function<void()> task) const {
    const MutexLock lock(state_->mutex);
    if (!state_->loop) return;
    state_->loop.load()->Post([state = state_, task = std::move(task)] {
      if (state->loop) task();
    });
  }

  void Cancel() const {
    const MutexLock lock(state_->mutex);
    state_->loop = nullptr;
  }

 private:
  struct State {
    explicit State(EventLoop* target) : loop(target) {}
    Mutex mutex;                   // Makes Cancel wait for a Post that is using the loop.
    std::atomic<EventLoop*> loop;  // Null once cancelled.
  };

  std::shared_ptr<State> state_;
};

}  // namespace mapperd::requests
