#pragma once

#include <algorithm>
#include <chrono>
#include <span>

#include "mapperd/fabric/ids.h"

namespace mapperd {

// Takes the switches in turn for one kind of background check, within a rate of probes, and no more
// often than once in each `shortest_round`. A value; time is passed in.
class Rota {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  Rota(double probes_per_second, std::chrono::milliseconds shortest_round)
      : probes_per_second_(probes_per_second), shortest_round_(shortest_round) {}

  Instant due() const { return due_; }
  std::size_t rounds() const { return rounds_; }

  // The next few of `switches`: about a tenth of a second's worth of probes.
  std::span<const Guid> Next(std::span<const Guid> switches, Instant now) {
    if (next_ >= switches.size()) next_ = 0;
    if (next_ == 0) round_began_ = now;
    const auto count = static_cast<std::size_t>(probes_per_second_ / 10 / probes_per_switch_);
    const auto some =
        switches.subspan(next_, std::min(std::max<std::size_t>(count, 1), switches.size() - next_));
    taken_ = some.size();
    next_ += taken_;
    ends_round_ = next_ == switches.size();
    began_ = now;
    return some;
  }

  // Says what those cost.
  void Spent(std::uint64_t probes) {
    const auto cost = static_cast<double>(probes);
    if (taken_ > 0) probes_per_switch_ = std::max(cost / static_cast<double>(taken_), 1.0);
    due_ = began_ +
           std::chrono::microseconds(static_cast<std::int64_t>(1e6 * cost / probes_per_second_));
    if (!ends_round_) return;
    due_ = std::max(due_, round_began_ + shortest_round_);
    ++rounds_;
  }

 private:
  double probes_per_second_;
  std::chrono::milliseconds shortest_round_;
  double probes_per_switch_ = 100;
  std::size_t next_ = 0;
  std::size_t taken_ = 0;
  std::size_t rounds_ = 0;
  bool ends_round_ = false;
  Instant began_;
  Instant round_began_;
  Instant due_;
};

}  // namespace mapperd
