#pragma once

#include <algorithm>
#include <chrono>
#include <span>

#include "core/fabric/ids.h"

namespace mapperd {

struct Pace {
  double probes_per_second = 0;  // Zero: not at all.
  std::chrono::milliseconds shortest_round{};

  // How long these probes have to be paid for. Needs a rate.
  std::chrono::microseconds TimeFor(std::uint64_t probes) const {
    return std::chrono::microseconds(
        static_cast<std::int64_t>(1e6 * static_cast<double>(probes) / probes_per_second));
  }
};

// Takes the switches in turn for one kind of background check, at a pace. A value; time is passed
// in.
class RoundRobin {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  void SetPace(Pace pace) { pace_ = pace; }  // It applies to the wait for the next turn too.

  Instant due() const {
    if (pace_.probes_per_second == 0) return Instant::max();
    const Instant paid = began_ + pace_.TimeFor(cost_);
    return ends_round_ ? std::max(paid, round_began_ + pace_.shortest_round) : paid;
  }
  std::size_t rounds() const { return rounds_; }

  // Counts down the next so many switches that are taken, for a caller that hurries meanwhile.
  void Owe(std::size_t switches) { owed_ = switches; }
  bool owes() const { return owed_ > 0; }

  // The next few of `switches`: about a tenth of a second's worth of probes.
  std::span<const Guid> Next(std::span<const Guid> switches, Instant now) {
    if (next_ >= switches.size()) next_ = 0;
    if (next_ == 0) round_began_ = now;
    const auto count = static_cast<std::size_t>(pace_.probes_per_second / 10 / probes_per_switch_);
    const auto some =
        switches.subspan(next_, std::min(std::max<std::size_t>(count, 1), switches.size() - next_));
    taken_ = some.size();
    next_ += taken_;
    owed_ -= some.empty() ? owed_ : std::min(owed_, taken_);
    ends_round_ = next_ == switches.size();
    began_ = now;
    return some;
  }

  // Says what those cost.
  void Spent(std::uint64_t probes) {
    cost_ = probes;
    if (taken_ > 0) {
      probes_per_switch_ = std::max(static_cast<double>(probes) / static_cast<double>(taken_), 1.0);
    }
    rounds_ += ends_round_;
  }

  // Gives a turn up to other work, which began at `now` and cost this much.
  void Yield(std::uint64_t probes, Instant now) {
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
  std::size_t owed_ = 0;
  bool ends_round_ = false;
  Instant began_;
  Instant round_began_;
};

}  // namespace mapperd
