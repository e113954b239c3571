// Lets systemd's watchdog see that a thread has hung in one piece of work.
#pragma once

#include <atomic>

#include "common/base/clock.h"

namespace mapperd {

// The watched thread calls Start and Stop around each piece of work. Any thread may call IsStuck.
class BusyTimer {
 public:
  static constexpr std::chrono::minutes kMaxWork{10};  // Longer than routing any subnet takes.

  void Start(Clock::time_point now) { busy_since_ = now; }
  void Stop() { busy_since_ = kNever; }
  bool IsStuck(Clock::time_point now) const { return now - kMaxWork > busy_since_.load(); }

 private:
  std::atomic<Clock::time_point> busy_since_ = kNever;
};

}  // namespace mapperd
