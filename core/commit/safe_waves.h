#pragma once

#include "absl/status/statusor.h"
#include "core/routing/waves.h"
#include "core/verify/verifier.h"

namespace mapperd {

// Plans the waves from `from` to the map's routes, and has the verifier prove them: no wave adds a
// loop, and none drops a working host route but by the blanking that the plan declares. Pure.
absl::StatusOr<Waves> PlanSafeWaves(Verifier& verifier, const Routes& from, const Map& map);

}  // namespace mapperd
