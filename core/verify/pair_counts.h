// Counts the pairs of end ports that can and cannot reach each other.
#pragma once

#include <vector>

#include "core/util/parallel.h"
#include "core/verify/report.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

// Returns a Report with only the pair counts and the partition filled in. The columns marked in
// `known_to_deliver` deliver from every present switch, and are not walked.
Report CountPairs(const Fabric& fabric, const Routes& routes, const Wiring& wiring,
                  const std::vector<bool>& known_to_deliver, ParallelFor parallel);

}  // namespace mapperd::verify
