#pragma once

#include "core/fabric/map.h"

namespace mapperd {

// The present switches and hosts' adapters, not drained themselves, that good links join to the
// bulk of the fabric under the map's policy and no longer do under `policy`. Pure.
std::vector<Guid> CutOffBy(const Map& map, const Policy& policy);

}  // namespace mapperd
