// What every part of a simulated cluster shares: the scheduler, and the planted bug.
#pragma once

#include "tests/unit/simulation/scheduler.h"

namespace mapperd::test {

// A bug put into the simulated parts on purpose, to show that a check can fail.
enum class Plant {
  kNone,
  kNoFence,
  kNoCompare,
  kActivateOnProposal,
  kForgetMinEpoch,
  kNoMajority,
  kProvisionalGoesHome,
  kIgnoreSwitches,
  kNeverAdopt,
  kIgnoreTimeout,
  kTrustAnyRole,
  kNoTick,
};

class Stage : public Scheduler {
 public:
  Stage(std::uint64_t seed, Plant plant) : Scheduler(seed), plant_(plant) {}

  bool Has(Plant plant) const { return plant_ == plant; }
  // Ends the run unless `holds`.
  void Require(bool holds, const char* otherwise, int node) {
    if (!holds) Fail(fmt::format("{} (node {}, at {:.3f} s)", otherwise, node, Seconds(elapsed())));
  }

 private:
  const Plant plant_;
};

}  // namespace mapperd::test
