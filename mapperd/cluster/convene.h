// Waits out one round on the coordinator's thread, so that nothing that the node's own thread is
// busy with can hold up a repair.
#pragma once

#include <atomic>

#include "mapperd/cluster/roster.h"
#include "mapperd/coordinator/assembly.h"

namespace mapperd {

// As Assembly::Convene. `proposal` is zero until the node has printed the map and offered it.
// `since` is when the first of the rounds began that faults have interrupted in a row.
absl::Status AwaitRound(const Roster& roster, const std::atomic<Tag>& proposal, Instant since,
                        const Assembly::Motion& motion, EpochRecord& record,
                        std::set<Guid>& disputed);

}  // namespace mapperd
