// The coordinator's list of the cluster's nodes: who they are, whether they are live, and what they
// have answered in a round.
#pragma once

#include <atomic>
#include <condition_variable>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"
#include "core/fabric/daemon_status.h"
#include "core/tree/children.h"
#include "core/tree/round.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd {

// Any thread may call it.
class Membership {
 public:
  using Members = std::shared_ptr<const std::vector<Member>>;

  // `members` lists the live nodes, this node first. Returns the node reports that have changed in
  // more than their published port names.
  std::vector<std::shared_ptr<const NodeReport>> Update(std::vector<Member> members,
                                                        const Children& children, Instant now);

  // Returns the live members as soon as they differ from `known`, or else at `deadline`.
  Members WaitForChange(const Members& known, Instant deadline) const;
  // Returns the members that have a vote in a round. An agent could report members that do not
  // exist. So there is only one vote for each candidate, and one for each host adapter in `fabric`.
  // If several members claim one adapter, a member that has acknowledged `proposal` gets the vote.
  // In the result, an agent's `id` is replaced by its adapter's node GUID. `holders` maps each id
  // in the result back to the member's own id.
  std::vector<Member> Voters(const Fabric& fabric, ShortDigest proposal,
                             std::map<MemberId, MemberId>& holders) const;
  std::string NameOf(MemberId id) const;  // Printable. Also knows a node that has just left.
  std::vector<std::shared_ptr<const HostReport>> Reports() const;
  std::vector<Bytes> PortNames() const;  // Of the live nodes that have any.

  // For `mapctl nodes`: the live nodes, and the hosts in `map` whose agents are not live.
  std::vector<NodeStatus> Nodes(const Map& map, Instant now) const;
  // Notes for `mapctl status` about the other nodes: a node that cannot store the map, and the
  // credential that expires first.
  std::vector<std::string> Notes(Time now) const;

 private:
  struct Entry {
    Bytes bytes;                                    // The encoded node report.
    std::shared_ptr<const NodeReport> node_report;  // Null until a valid node report arrives.
    Role role = Role::kAgent;
    Member member;
    Instant heard_at;
    bool is_live = false;
  };

  static std::string NameOf(const Entry& entry);
  void PruneEntries() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  mutable std::condition_variable_any changed_;
  Members members_ ABSL_GUARDED_BY(mutex_) = std::make_shared<const std::vector<Member>>();
  // The live members, and the members that left most recently.
  absl::flat_hash_map<MemberId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

struct RoundRequest {
  std::shared_ptr<const Map> previous;
  std::shared_ptr<const Map> next;
  bool has_probed = false;  // The last round's objections have been investigated.
  absl::FunctionRef<bool()> is_repair;
  absl::FunctionRef<bool()> is_interrupted;  // A fault is waiting to be handled.
};

// Waits for the nodes' answers to one proposal. This runs on the coordinator's thread, so that no
// work on the agent's thread can delay a repair.
//
// Writes the nodes' answers into `record`, and adds the ports that they object about to `disputed`.
// Returns kOpen if a fault, or the loss of the lead, has interrupted the round.
//
// `proposal` is zero until the agent has compiled the map and sent it. If faults have interrupted
// the last rounds, `since` is when the first of those rounds began.
Round::Result AwaitRound(const Membership& membership, const std::atomic<ShortDigest>& proposal,
                         Instant since, const RoundRequest& request, EpochRecord& record,
                         std::set<Guid>& disputed);

}  // namespace mapperd
