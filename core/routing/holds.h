// Keeps routes off a link that has just failed. Failure takes effect at once; recovery must last
// for the hold-down, since each change reroutes running jobs.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

// A value; time is passed in, and must not decrease.
class HoldDown {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  // Each failure in close succession doubles the hold-down, this many times at most.
  static constexpr int kMostDoublings = 6;
  // A link is forgiven once it has been in use for this many of its hold-downs.
  static constexpr int kProbation = 8;

  // `stored` come from a map. Their trials start again.
  explicit HoldDown(std::chrono::milliseconds hold_down, const std::vector<Hold>& stored = {});

  // Takes in what has happened to the links between switches. `after` may equal `before`, when only
  // time has passed.
  void Step(const Fabric& before, const Fabric& after, Instant now);

  std::vector<Hold> holds() const;
  // When the next link is released, if it stays up.
  std::optional<Instant> NextRelease() const;

 private:
  struct Health {
    int strikes = 0;
    bool held = true;
    std::optional<Instant> active_since;
  };

  std::chrono::milliseconds TrialOf(const Health& health) const;

  std::chrono::milliseconds hold_down_;
  std::map<PortId, Health> links_;
};

}  // namespace mapperd
