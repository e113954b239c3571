// What OpenSM knows after a local discovery.
#pragma once

#include <optional>
#include <set>

#include "core/fabric/fabric.h"

namespace mapperd::storm {

struct PartialView {
  Fabric fabric;
  std::set<Guid> read;  // The switches that are up to date in it.
};

// Returns `known` with these switches as they are in `actual`, and likewise with the far end of
// each link that differs. Returns nothing if one of those switches has gone.
std::optional<PartialView> ReadSome(const Fabric& known, const Fabric& actual,
                                    const std::set<Guid>& switches);

}  // namespace mapperd::storm
