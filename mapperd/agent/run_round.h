// Waits for the nodes' answers to one proposal. This runs on the coordinator's thread, so that no
// work on the agent's thread can delay a repair.
#pragma once

#include <atomic>
#include <set>

#include "core/tree/round.h"
#include "mapperd/agent/membership.h"

namespace mapperd {

struct RoundRequest {
  std::shared_ptr<const Map> previous;
  std::shared_ptr<const Map> next;
  bool has_probed = false;  // The last round's objections have been investigated.
  absl::FunctionRef<bool()> is_repair;
  absl::FunctionRef<bool()> is_interrupted;  // A fault is waiting to be handled.
};

// Writes the nodes' answers into `record`, and adds the ports that they object about to `disputed`.
// Returns kOpen if a fault, or the loss of the lead, has interrupted the round.
//
// `proposal` is zero until the agent has compiled the map and sent it. If faults have interrupted
// the last rounds, `since` is when the first of those rounds began.
Round::Result AwaitRound(const Membership& membership, const std::atomic<ShortDigest>& proposal,
                         Instant since, const RoundRequest& request, EpochRecord& record,
                         std::set<Guid>& disputed);

}  // namespace mapperd
