// Checks one wave of writes, over every mixture of its old and new entries.
#pragma once

#include <span>

#include "core/verify/incremental_state.h"
#include "core/verify/report.h"

namespace mapperd::verify {

// Checks `writes`, and then applies them to `routes` and to `state`. The writes must be sorted and
// name no entry twice. `state` must hold `routes` on `fabric`.
WaveReport CheckWave(const Fabric& fabric, std::span<const Write> writes, Routes& routes,
                     IncrementalState& state);

}  // namespace mapperd::verify
