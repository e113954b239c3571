// For the commands that judge credit loops: waits for the daemon's first look at the lanes.
#pragma once

#include <thread>

#include "common/base/clock.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

// Returns `load(options)`, whose value has a member `map`. While the daemon's lane check is
// pending, which is normally for a moment after the routes have changed, it loads again.
auto LoadWithLanes(const Options& options, auto load) {
  constexpr std::chrono::seconds kLongestWait{10};
  constexpr std::chrono::milliseconds kInterval{200};
  const Clock::time_point deadline = Clock::now() + kLongestWait;
  for (;; std::this_thread::sleep_for(kInterval)) {
    auto loaded = load(options);
    if (!loaded.ok() || loaded->map.lane_check.result != LaneCheck::Result::kPending ||
        !options.file.empty() || Clock::now() >= deadline) {
      return loaded;
    }
  }
}

}  // namespace mapperd::mapctl
