// Detects the master SM's sweeps from the ActCount in its SMInfo. Pure.
//
// The specification says only that ActCount rises. OpenSM counts the SMPs that it sends: one for
// each switch in a light sweep, and several for each port in the heavy sweep that follows a change.
// An SM whose count never shows a sweep is not relied on.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "common/base/clock.h"

namespace mapperd {

class SweepDetector {
 public:
  // The events about sweeps refer to heavy sweeps only.
  enum class Event : std::uint8_t {
    kNone,
    kSweepBegan,
    kSweepGoesOn,
    kSweepEnded,  // Or the SM has paused to compute routes.
    kRestarted,   // The count fell: the SM has restarted, or another SM is master.
  };

  // Takes a reading of ActCount, on a fabric with this many switches.
  Event Note(std::uint32_t count, std::size_t switches, Clock::time_point now) {
    using namespace std::chrono_literals;
    constexpr std::size_t kIdleSmps = 4;  // The SM's replies to us and to standbys.
    const std::uint32_t before = std::exchange(count_, count).value_or(count);
    const std::size_t sent = count - std::min(before, count);
    const std::size_t heavy_burst = 2 * switches + 4 * kIdleSmps;
    const bool was_heavy = burst_ > heavy_burst;
    burst_ = sent > kIdleSmps ? burst_ + sent : 0;
    busy_until_ = burst_ > 0 ? now + 500ms : now;
    is_heavy_ = burst_ > heavy_burst;
    if (burst_ > std::max(switches / 2, kIdleSmps)) reliable_until_ = now + 1min;
    if (count < before) return Event::kRestarted;
    if (is_heavy_) return was_heavy ? Event::kSweepGoesOn : Event::kSweepBegan;
    return was_heavy ? Event::kSweepEnded : Event::kNone;
  }

  bool IsSweeping(Clock::time_point now) const { return is_heavy_ && now < busy_until_; }
  // Whether a light or heavy sweep has shown in the last minute, so that the next heavy sweep can
  // be expected to show too.
  bool IsReliable(Clock::time_point now) const { return now < reliable_until_; }

 private:
  std::optional<std::uint32_t> count_;
  std::size_t burst_ = 0;  // SMPs sent since the last quiet reading.
  bool is_heavy_ = false;
  Clock::time_point busy_until_;
  Clock::time_point reliable_until_;
};

}  // namespace mapperd
