#include "common/base/event_loop.h"

#include <sys/eventfd.h>
#include <systemd/sd-event.h>

#include <future>
#include <optional>
#include <system_error>

#include "core/util/check.h"

namespace mapperd {
namespace {

thread_local const EventLoop* running_loop = nullptr;

std::uint64_t MicrosecondsUntil(Clock::time_point time) {
  const Clock::time_point now = Clock::now();
  return std::chrono::ceil<std::chrono::microseconds>(std::max(time, now) - now).count();
}

}  // namespace

struct EventLoop::Source::State {
  EventLoop& loop;
  // Shared, so that a callback that destroys its own Source is not freed while it runs.
  std::shared_ptr<std::function<void(std::uint32_t)>> callback;
  sd_event_source* source = nullptr;      // For Watch.
  std::optional<Timers::iterator> timer;  // For At, while the timer is armed.

  void SetTime(Clock::time_point time) {
    if (timer) loop.timers_.erase(*timer);
    timer = time == kNever ? std::nullopt : std::optional(loop.timers_.emplace(time, this));
  }

  static int Dispatch(void* state, std::uint32_t events) {
    const auto callback = static_cast<State*>(state)->callback;
    (*callback)(events);
    return 0;
  }
};

void EventLoop::Source::Deleter::operator()(State* state) const {
  state->loop.Call([&] {
    sd_event_source_disable_unref(state->source);
    state->SetTime(kNever);
  });
  delete state;
}

void EventLoop::Source::SetEvents(std::uint32_t events) {
  state_->loop.Call([&] {
    sd_event_source_set_io_events(state_->source, events);
    sd_event_source_set_enabled(state_->source, events == 0 ? SD_EVENT_OFF : SD_EVENT_ON);
  });
}

void EventLoop::Source::SetTime(Clock::time_point time) {
  state_->loop.Call([&] { state_->SetTime(time); });
}

EventLoop::EventLoop() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  const auto on_wake = [](sd_event_source*, int, std::uint32_t, void* loop) {
    static_cast<EventLoop*>(loop)->RunPostedTasks();
    return 0;
  };
  int result = wake_ ? sd_event_new(&event_) : -errno;
  if (result >= 0) result = sd_event_add_io(event_, nullptr, wake_.get(), EPOLLIN, on_wake, this);
  if (result < 0) {
    sd_event_unref(event_);
    throw std::system_error(-result, std::generic_category(), "cannot start an event loop");
  }
  thread_ = std::thread([this] { Run(); });
}

// Each turn runs at most one descriptor's callback and one timer, so neither kind starves the
// other.
//
// Timers are a timeout of the wait, rather than sd-event's own. Those use a timerfd with an
// absolute time, which libfaketime shifts even on the monotonic clock, and tests run daemons under
// it.
void EventLoop::Run() {
  running_loop = this;
  while (sd_event_get_state(event_) != SD_EVENT_FINISHED) {
    const int result = sd_event_run(
        event_, timers_.empty() ? UINT64_MAX : MicrosecondsUntil(timers_.begin()->first));
    MAPPERD_CHECK(result >= 0);
    if (timers_.empty() || timers_.begin()->first > Clock::now()) continue;
    Source::State* due = timers_.begin()->second;
    due->SetTime(kNever);
    Source::State::Dispatch(due, 0);
  }
}

EventLoop::~EventLoop() {
  Post([this] { sd_event_exit(event_, 0); });
  thread_.join();
  sd_event_unref(event_);
}

void EventLoop::Post(std::function<void()> task) {
  const MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
  eventfd_write(wake_.get(), 1);
}

void EventLoop::Call(const std::function<void()>& task) {
  if (running_loop == this) return task();
  const auto done = std::make_shared<std::promise<void>>();
  Post([&task, done] {
    task();
    done->set_value();
  });
  done->get_future().wait();
}

void EventLoop::RunPostedTasks() {
  std::vector<std::function<void()>> tasks;
  {
    const MutexLock lock(mutex_);
    eventfd_t count = 0;
    eventfd_read(wake_.get(), &count);
    tasks.swap(tasks_);
  }
  for (const auto& task : tasks) task();
}

EventLoop::Source EventLoop::Watch(int fd, std::uint32_t events,
                                   std::function<void(std::uint32_t)> on_ready) {
  Source result;
  result.state_.reset(
      new Source::State{*this, std::make_shared<decltype(on_ready)>(std::move(on_ready))});
  const auto dispatch = [](sd_event_source*, int, std::uint32_t ready, void* state) {
    return Source::State::Dispatch(state, ready);
  };
  Call([&] {
    Source::State* state = result.state_.get();
    if (sd_event_add_io(event_, &state->source, fd, events, dispatch, state) < 0) result = {};
  });
  return result;
}

EventLoop::Source EventLoop::At(Clock::time_point time, std::function<void()> on_time) {
  Source result;
  result.state_.reset(
      new Source::State{*this, std::make_shared<std::function<void(std::uint32_t)>>(
                                   [on_time = std::move(on_time)](std::uint32_t) { on_time(); })});
  result.SetTime(time);
  return result;
}

}  // namespace mapperd
