// A node's children in the agent tree: admits or redirects joining nodes, keeps each child's latest
// subtree report, and drops children that stop answering.
#pragma once

#include <map>

#include "absl/container/flat_hash_map.h"
#include "core/tree/tree_io.h"

namespace mapperd {

class Children {
 public:
  explicit Children(TreeIo& io) : io_(io) {}

  std::size_t size() const { return children_.size(); }
  std::uint32_t weight() const;  // The number of nodes below this one.
  // Both return nothing for a node that is not a child.
  std::optional<Role> RoleOf(ConnectionId connection) const;
  std::optional<Role> RoleOf(MemberId child) const;
  std::vector<ConnectionId> connections() const;
  std::vector<std::string> addresses() const;  // Of the children that are agents.
  bool HasAnswered() const;  // True if every node below has answered every message.

  // Admits the node, possibly by evicting another child. If there is no room, redirects the node to
  // a child and returns false.
  bool Admit(ConnectionId connection, Role role, std::string address, const Join& join,
             Instant now);
  void Drop(ConnectionId connection);

  // Sends a message that the child must answer with a subtree report, and starts the child's
  // timeout. It does not block.
  void SendAndAwaitReport(ConnectionId connection, const Message& message, Instant now);
  void OnSubtreeReport(ConnectionId connection, SubtreeReport report, Instant now);
  // Counts a FetchRequest, and extends the child's timeout so that it can stage the answer. Returns
  // false if the child fetches too often.
  bool AllowFetch(ConnectionId connection, Instant now);

  // Appends every node below this one. A node that two children list appears once, with the more
  // recent information.
  void List(Instant now, std::vector<Member>& members) const;

  // Dials each of `addresses`, and tells that node that its parent has stopped answering.
  void SendParentFailed(const std::vector<std::string>& addresses, MemberId silent_parent);
  // Drops the children that have timed out, and sends ParentFailed to their own children. Returns
  // true if any child was dropped.
  bool DropSilent(Instant now);
  Instant NextTick() const;

 private:
  struct Child {
    MemberId id{};
    Role role = Role::kAgent;
    std::string address;
    std::uint32_t weight = 1;
    std::uint64_t sent = 0;  // Messages that a subtree report must answer.
    SubtreeReport report;    // The latest, with every member's node report filled in.
    Instant reported_at;
    Instant busy_until;  // The child is fetching a file set, and does not time out before this.
    Instant timeout_at = tree::kNoTime;
    int fetches = 0;
    Instant fetches_counted_until;
  };

  // Returns the child to which the joining agent is redirected, or nothing if there is room here.
  std::optional<ConnectionId> MakeRoom(const Join& join, Instant now);

  TreeIo& io_;
  std::map<ConnectionId, Child> children_;
  absl::flat_hash_map<MemberId, int> redirected_;  // How often each was redirected recently.
  Instant redirected_at_;
};

}  // namespace mapperd
