// The hold-down, which keeps routes off a link that has just failed. A failure takes effect at
// once. A recovery must last for the hold-down time, since each change reroutes running jobs.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

// Pure: the time is passed in, and must not decrease.
class HoldDown {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  // Each failure in close succession doubles the hold-down, this many times at most.
  static constexpr int kMaxDoublings = 6;
  // A link's failures are forgotten once it has been back in use for this many of its hold-downs.
  static constexpr int kHoldDownsToForget = 8;

  // `stored` are the holds of a map. Their hold-down times start again.
  explicit HoldDown(std::chrono::milliseconds hold_down, const std::vector<Hold>& stored = {});

  // Records what has happened to the links between switches. `after` may equal `before`, if only
  // time has passed.
  void Step(const Fabric& before, const Fabric& after, Instant now);

  std::vector<Hold> holds() const;
  // When the next hold-down ends, if that link stays up.
  std::optional<Instant> NextRelease() const;

 private:
  struct LinkRecord {
    int strikes = 0;
    bool held = true;
    std::optional<Instant> active_since;
  };

  std::chrono::milliseconds HoldDownOf(const LinkRecord& record) const;

  std::chrono::milliseconds hold_down_;
  std::map<PortId, LinkRecord> links_;
};

}  // namespace mapperd
