// Paces the heavy sweeps that the plug-in asks of OpenSM for work that is left undone.
#pragma once

#include <algorithm>

#include "common/base/clock.h"

namespace mapperd::opensm {

class SweepRequests {
 public:
  // A sweep has ended. OpenSM repeats a failed Set only at its next sweep, which may be far off. So
  // if `has_left_work`, another sweep is due after a delay that doubles while the failure lasts.
  void OnSweepEnd(bool has_left_work, Clock::time_point now) {
    retry_at_ = has_left_work ? now + retry_delay_ : kNever;
    retry_delay_ = has_left_work ? std::min(2 * retry_delay_, kLongestRetry) : kShortestRetry;
  }
  void RetrySoon(Clock::time_point now) { retry_at_ = std::min(retry_at_, now + kShortestRetry); }
  bool IsRetryDue(Clock::time_point now) const { return now >= retry_at_; }
  void OnRequested() { retry_at_ = kNever; }

  // Whether a wave may ask for a sweep now. Each request sends OpenSM back to the start of its
  // discovery, so a second request has to wait for the end of that discovery, or for a long time.
  bool AdmitDiscoveryRequest(Clock::time_point now) {
    if (now < next_discovery_request_) return false;
    next_discovery_request_ = now + kDiscoveryRequestInterval;
    return true;
  }
  void OnDiscovered() { next_discovery_request_ = {}; }

 private:
  static constexpr std::chrono::seconds kShortestRetry{1};
  static constexpr std::chrono::seconds kLongestRetry{16};
  static constexpr std::chrono::seconds kDiscoveryRequestInterval{10};

  Clock::time_point retry_at_ = kNever;
  std::chrono::seconds retry_delay_ = kShortestRetry;
  Clock::time_point next_discovery_request_;
};

}  // namespace mapperd::opensm
