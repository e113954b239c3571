// Schedules one background check over all the switches, at a given probe rate. Pure.
#pragma once

#include <algorithm>
#include <chrono>
#include <span>

#include "common/base/clock.h"
#include "core/fabric/ids.h"

namespace mapperd {

struct Pace {
  double probes_per_second = 0;                // Zero disables the check.
  std::chrono::milliseconds shortest_round{};  // The least time for a round of all the switches.

  // How long it takes to send `probes` at this rate, which must not be zero.
  std::chrono::microseconds TimeFor(std::uint64_t probes) const {
    return std::chrono::microseconds(
        static_cast<std::int64_t>(1e6 * static_cast<double>(probes) / probes_per_second));
  }
};

// Each turn takes the next few switches: call Next(), check those switches, and call RecordCost().
// The next turn is due after the time that this turn's probes take at the given rate. For example,
// 100 probes at 1,000 a second take 0.1 s.
class RoundRobin {
 public:
  void SetPace(Pace pace) { pace_ = pace; }  // Also changes the current due().

  Clock::time_point due() const {
    if (pace_.probes_per_second == 0) return Clock::time_point::max();
    const Clock::time_point paid = began_ + pace_.TimeFor(cost_);
    return ends_round_ ? std::max(paid, round_began_ + pace_.shortest_round) : paid;
  }
  std::size_t rounds() const { return rounds_; }

  // Sets how many switches are still to be checked soon. Next() subtracts the switches that it
  // returns. The caller raises the pace while has_backlog() is true.
  void SetBacklog(std::size_t switches) { backlog_ = switches; }
  bool has_backlog() const { return backlog_ > 0; }

  // Starts a turn, and returns its switches: about a tenth of a second's worth of probes.
  std::span<const Guid> Next(std::span<const Guid> switches, Clock::time_point now) {
    if (next_ >= switches.size()) next_ = 0;
    if (next_ == 0) round_began_ = now;
    const auto count = static_cast<std::size_t>(pace_.probes_per_second / 10 / probes_per_switch_);
    const auto some =
        switches.subspan(next_, std::min(std::max<std::size_t>(count, 1), switches.size() - next_));
    taken_ = some.size();
    next_ += taken_;
    backlog_ -= some.empty() ? backlog_ : std::min(backlog_, taken_);
    ends_round_ = next_ == switches.size();
    began_ = now;
    return some;
  }

  // Ends the turn, which took this many probes.
  void RecordCost(std::uint64_t probes) {
    cost_ = probes;
    if (taken_ > 0) {
      probes_per_switch_ = std::max(static_cast<double>(probes) / static_cast<double>(taken_), 1.0);
    }
    rounds_ += ends_round_;
  }

  // Uses a turn for other work, which began at `now` and took this many probes.
  void ChargeOtherWork(std::uint64_t probes, Clock::time_point now) {
    began_ = now;
    cost_ = probes;
  }

 private:
  Pace pace_;
  double probes_per_switch_ = 100;
  std::uint64_t cost_ = 0;
  std::size_t next_ = 0;
  std::size_t taken_ = 0;
  std::size_t rounds_ = 0;
  std::size_t backlog_ = 0;
  bool ends_round_ = false;
  Clock::time_point began_;
  Clock::time_point round_began_;
};

}  // namespace mapperd
