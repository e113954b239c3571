// Tells when the master sweeps the fabric, from its SMInfo's ActCount. Pure.
//
// The specification only has that count rise. OpenSM counts the management packets that it sends:
// one for each switch in a light sweep, and several for each port in the heavy sweep that follows
// a change. A count that never shows a sweep is not relied on.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

namespace mapperd {

class SweepMeter {
 public:
  using Instant = std::chrono::steady_clock::time_point;
  enum class Event : std::uint8_t {
    kNone,
    kSweepBegan,  // A heavy one, like the next two.
    kSweepGoesOn,
    kSweepEnded,  // Or has paused to compute routes.
    kRestarted,   // The count went back: this is another run of the manager, or another manager.
  };

  Event Note(std::uint32_t count, std::size_t switches, Instant now) {
    using namespace std::chrono_literals;
    constexpr std::size_t kChatter = 4;  // Its answers to us, and to standbys.
    const std::uint32_t before = std::exchange(count_, count).value_or(count);
    const std::size_t sent = count - std::min(before, count);
    const auto is_heavy = [&] { return burst_ > 2 * switches + 4 * kChatter; };
    const bool was_heavy = is_heavy();
    burst_ = sent > kChatter ? burst_ + sent : 0;
    busy_until_ = burst_ > 0 ? now + 500ms : now;
    is_heavy_ = is_heavy();
    if (burst_ > std::max(switches / 2, kChatter)) legible_until_ = now + 1min;
    if (count < before) return Event::kRestarted;
    if (is_heavy_) return was_heavy ? Event::kSweepGoesOn : Event::kSweepBegan;
    return was_heavy ? Event::kSweepEnded : Event::kNone;
  }

  bool IsSweeping(Instant now) const { return is_heavy_ && now < busy_until_; }
  // Whether a sweep of either kind has shown lately, so that the next heavy one will too.
  bool IsLegible(Instant now) const { return now < legible_until_; }

 private:
  std::optional<std::uint32_t> count_;
  std::size_t burst_ = 0;  // Sent since the last quiet reading.
  bool is_heavy_ = false;
  Instant busy_until_;
  Instant legible_until_;
};

}  // namespace mapperd
