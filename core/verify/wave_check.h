// The check of one wave, over every mixture of its old and new entries.
#pragma once

#include <span>

#include "core/verify/incremental_state.h"
#include "core/verify/transition.h"

namespace mapperd::verify {

// Checks `writes`, which ascend and name no entry twice, and applies them to `routes` and to
// `ledger`, which holds those routes on `fabric`.
WaveReport CheckWave(const Fabric& fabric, std::span<const Write> writes, Routes& routes,
                     Ledger& ledger);

}  // namespace mapperd::verify
