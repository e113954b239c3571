// Who can reach whom.
#pragma once

#include <vector>

#include "core/util/parallel.h"
#include "core/verify/report.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

// A report with its pairs and its partition filled in. The columns marked `sound` are known to
// deliver from every present switch, and are not walked.
Report CountPairs(const Fabric& fabric, const Routes& routes, const Wiring& wiring,
                  const std::vector<bool>& sound, ParallelFor parallel);

}  // namespace mapperd::verify
