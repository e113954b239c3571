// Plans the order of an install's LFT writes, and has the verifier check that plan.
#pragma once

#include "absl/status/statusor.h"
#include "core/routing/waves.h"
#include "core/verify/verifier.h"

namespace mapperd {

// Returns the waves that lead from `from` to the map's routes. No wave adds a loop. No wave breaks
// a working host route, except by blanking the entries that Waves::paused counts. Pure.
absl::StatusOr<Waves> PlanSafeWaves(Verifier& verifier, const Routes& from, const Map& map);

}  // namespace mapperd
