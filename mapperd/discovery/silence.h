// Spaces out the probes of something that keeps not answering. Pure.
#pragma once

#include <algorithm>
#include <map>

#include "common/base/clock.h"

namespace mapperd {

// A port that is protected by another M_Key than ours is silent, and counts each probe as a
// violation. It may also send the subnet manager a trap for each. So a silence that lasts is probed
// less and less often.
struct Silence {
  Clock::time_point since;      // When probing first failed.
  Clock::time_point missed_at;  // When it last failed.

  Clock::time_point next_try() const {
    constexpr Clock::duration kShortSilence = std::chrono::seconds(10);  // Such as a busy firmware.
    constexpr Clock::duration kLongestPause = std::chrono::minutes(1);
    const Clock::duration length = missed_at - since;
    return length < kShortSilence ? missed_at : missed_at + std::min(length / 4, kLongestPause);
  }
};

// The switches that answered on no route when they were last tried.
using SilentSwitches = std::map<Guid, Silence>;

}  // namespace mapperd
