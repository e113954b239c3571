// Plans the order of an install's LFT writes, and has the verifier check that plan.
#pragma once

#include "absl/status/statusor.h"
#include "core/routing/waves.h"
#include "core/verify/verifier.h"

namespace mapperd {

// Has the verifier check that no wave adds a loop, and that no wave breaks a working host route
// except by blanking the entries that Waves::paused counts. Pure.
absl::Status CheckPlan(Verifier& verifier, const Routes& from, const Map& map, const Waves& waves,
                       const MulticastTrees* trees = nullptr);

// Returns waves that lead from `from` to the map's routes, and that pass CheckPlan(). If the
// verifier rejects the first plan, the result is that of PlanWavesWithPause(). So this fails only
// if the map itself is unsafe, whatever loops `from` has. Pure.
absl::StatusOr<Waves> PlanSafeWaves(Verifier& verifier, const Routes& from, const Map& map);

}  // namespace mapperd
