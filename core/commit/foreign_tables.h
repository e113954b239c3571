// Tells mapperd's own tables from those of another routing engine. Every function is pure.
//
// Another engine rewrites every switch, so one switch that holds mapperd's routes shows that no
// other engine has run. That stays true whatever the other switches hold: they may be blank, stand
// at any mixture of epochs and waves, or have been split off for a long time.
//
// To know its routes, mapperd needs no record of each epoch. A route leaves its home only when a
// link of that home fails or is drained, and the tables then stop using that link. So at any epoch,
// nearly every route whose home links are all in use is at home.
#pragma once

#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "core/fabric/map.h"

namespace mapperd {

// Whether routes between hosts work in `lfts`, and yet no switch holds the routes of `map`.
bool SeemsForeign(const Routes& lfts, const Map& map);

// Tables that seem foreign may still be mapperd's: a rebalance may not have reached the switches
// yet, or most routes may have been away from home. This settles it from the history. Tables are
// foreign only if the history reaches back to an epoch that was installed, and no epoch since
// explains them. `map_at` returns NotFound for a pruned epoch.
absl::StatusOr<bool> IsForeignToHistory(const Routes& lfts, const Map& draft,
                                        std::span<const EpochRecord> newest_first,
                                        const std::function<absl::StatusOr<Map>(Epoch)>& map_at);

}  // namespace mapperd
