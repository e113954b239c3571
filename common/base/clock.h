#pragma once

#include <chrono>
#include <utility>

#include "core/fabric/map.h"

namespace mapperd {

using Clock = std::chrono::steady_clock;  // For every decision; the wall clock may be wrong.

inline constexpr Clock::time_point kNever = Clock::time_point::max();

inline Time WallTime() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

// Times the steps of an epoch.
class Stopwatch {
 public:
  // Adds the time since the last lap to `record`, under `step`.
  void Lap(StepKind step, EpochRecord& record) {
    const Clock::time_point start = std::exchange(start_, Clock::now());
    record.steps.push_back(
        {step, std::chrono::duration_cast<std::chrono::microseconds>(start_ - start)});
  }

 private:
  Clock::time_point start_ = Clock::now();
};

}  // namespace mapperd
