// The coordinator's list of the nodes: who they are, and what they have answered.
#pragma once

#include <condition_variable>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/daemon_status.h"
#include "core/tree/children.h"
#include "core/util/printable.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd {

// Any thread may call it.
class Membership {
 public:
  using Members = std::shared_ptr<const std::vector<Member>>;

  // Takes all who are live, this node first, and returns the intros that are new in more than
  // their holdings.
  std::vector<std::shared_ptr<const NodeReport>> Update(std::vector<Member> members,
                                                        const Children& brood, Instant now);

  // The members, once they are others than `known` or at `deadline`.
  Members WaitForChange(const Members& known, Instant deadline) const;
  // Anyone can invent members, so only a candidate or the agent of an adapter in `fabric` has a
  // vote. Returns one member for each seat, under the seat's id, and notes who that is in
  // `holders`. Of rivals for a seat, the one that has acknowledged `proposal` speaks.
  std::vector<Member> Voters(const Fabric& fabric, ShortDigest proposal,
                             std::map<MemberId, MemberId>& holders) const;
  std::string NameOf(MemberId id) const;  // Printable. Also of one that has just gone.
  std::vector<std::shared_ptr<const HostReport>> Reports() const;
  std::vector<Bytes> Holdings() const;  // Of the live nodes that have any.

  // Those that are live, and the hosts of `map` whose agents are not.
  std::vector<NodeStatus> Nodes(const Map& map, Instant now) const;
  // What an admin should know of the other nodes, a line each.
  std::vector<std::string> Notes(Time now) const;

 private:
  struct Entry {
    Bytes bytes;
    std::shared_ptr<const NodeReport> intro;  // Null if it has not come, or cannot be read.
    Role role = Role::kAgent;
    Member member;
    Instant heard_at;
    bool is_live = false;
  };

  static std::string NameOf(const Entry& entry);

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Members members_ = std::make_shared<const std::vector<Member>>();
  absl::flat_hash_map<MemberId, Entry> entries_;  // Also the latest of those that have gone.
};

}  // namespace mapperd
