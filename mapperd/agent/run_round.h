// Waits out one round on the coordinator's thread, so that nothing that the node's own thread is
// busy with can hold up a repair.
#pragma once

#include <atomic>

#include "mapperd/agent/membership.h"
#include "mapperd/agent/quorum.h"

namespace mapperd {

// As Quorum::Convene. `proposal` is zero until the node has printed the map and offered it.
// `since` is when the first of the rounds began that faults have interrupted in a row.
absl::Status AwaitRound(const Membership& roster, const std::atomic<ShortDigest>& proposal,
                        Instant since, const Quorum::RoundRequest& request, EpochRecord& record,
                        std::set<Guid>& disputed);

}  // namespace mapperd
