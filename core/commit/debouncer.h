// Gathers changes that move no route, so that a thousand booting nodes make a handful of epochs.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/tree/timing.h"

namespace mapperd {

// A lone change is due almost at once. The more there have been lately, the longer the quiet that
// is waited for.
class Debouncer {
 public:
  static constexpr std::chrono::seconds kLongestWait{15};

  void Add(std::size_t changes, Instant now) {
    using namespace std::chrono_literals;
    constexpr std::chrono::duration<double> kMemory = 10s;
    constexpr double kFree = 3;
    constexpr double kMostCounted = 43;  // So that a crowd is soon forgotten.
    lately_ = std::min(lately_ * std::exp((last_ - now) / kMemory) + changes, kMostCounted);
    last_ = now;
    first_ = std::min(first_, now);
    const auto quiet = 20ms + static_cast<int>(std::max(lately_ - kFree, 0.0)) * 50ms;
    due_ = std::min(now + quiet, first_ + kLongestWait);
  }
  // Makes what is due wait a second more, unless it has waited too long already.
  bool Postpone(Instant now) {
    if (first_ == tree::kNoTime || now >= first_ + kLongestWait) return false;
    due_ = std::min<Instant>(now + std::chrono::seconds(1), first_ + kLongestWait);
    return true;
  }
  // All that were added are in a map. Add them again if that map comes to nothing.
  void Clear() { first_ = due_ = tree::kNoTime; }

  Instant due() const { return due_; }

 private:
  double lately_ = 0;
  Instant last_;
  Instant first_ = tree::kNoTime;
  Instant due_ = tree::kNoTime;
};

}  // namespace mapperd
