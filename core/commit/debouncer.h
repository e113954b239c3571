// Batches changes that move no route, so that a thousand booting nodes make a handful of epochs.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/tree/messages.h"

namespace mapperd {

// A single change is due almost at once. The more changes there have been lately, the longer the
// quiet period that the next batch waits for.
class Debouncer {
 public:
  static constexpr std::chrono::seconds kMaxWait{15};  // From a batch's first change.

  void Add(std::size_t changes, Instant now) {
    using namespace std::chrono_literals;
    constexpr std::chrono::duration<double> kDecayTime = 10s;
    constexpr double kFreeChanges = 3;  // These add nothing to the quiet period.
    constexpr double kMaxRecent = 43;   // So that a large burst is soon forgotten.
    recent_ = std::min(recent_ * std::exp((last_ - now) / kDecayTime) + changes, kMaxRecent);
    last_ = now;
    first_ = std::min(first_, now);
    const auto quiet = 20ms + static_cast<int>(std::max(recent_ - kFreeChanges, 0.0)) * 50ms;
    due_ = std::min(now + quiet, first_ + kMaxWait);
  }
  // Makes the batch wait a second more. Returns false if it is empty or has waited for kMaxWait.
  bool Postpone(Instant now) {
    if (first_ == tree::kNoTime || now >= first_ + kMaxWait) return false;
    due_ = std::min<Instant>(now + std::chrono::seconds(1), first_ + kMaxWait);
    return true;
  }
  // Ends the batch, once its changes are in a map.
  void Clear() { first_ = due_ = tree::kNoTime; }

  Instant due() const { return due_; }  // tree::kNoTime if the batch is empty.

 private:
  double recent_ = 0;  // A decaying count of changes.
  Instant last_;
  Instant first_ = tree::kNoTime;
  Instant due_ = tree::kNoTime;
};

}  // namespace mapperd
