// A node's children: who is admitted, what they have answered, and who has fallen silent.
#pragma once

#include <map>

#include "absl/container/flat_hash_map.h"
#include "core/tree/timing.h"
#include "core/tree/tree_io.h"

namespace mapperd {

class Children {
 public:
  explicit Children(TreeIo& world) : io_(world) {}

  std::size_t size() const { return children_.size(); }
  std::uint32_t weight() const;                         // The nodes below.
  std::optional<Role> RoleOf(ConnectionId link) const;  // Nothing unless it is a child's.
  std::optional<Role> RoleOf(MemberId child) const;     // Likewise.
  std::vector<ConnectionId> links() const;
  std::vector<std::string> addresses() const;
  bool HasAnswered() const;  // Everyone below, to all that was asked.

  // Takes the node in, perhaps in another's place, or redirects it to a child and returns false.
  bool Admit(ConnectionId link, Role role, std::string address, const Join& join, Instant now);
  void Drop(ConnectionId link);

  // Sends a message that the child must answer with a roll.
  void Ask(ConnectionId link, const Message& message, Instant now);
  void OnRoll(ConnectionId link, SubtreeReport roll, Instant now);
  // Whether to serve a FetchRequest, which gives the child time to stage. False for one that asks
  // too much.
  bool Grants(ConnectionId link, Instant now);

  // Appends everyone below, each once, with the latest word of it.
  void List(Instant now, std::vector<Member>& members) const;

  // Tells these nodes that their parent is lost.
  void NudgeAll(const std::vector<std::string>& addresses, MemberId silent_parent);
  // Drops the children that have fallen silent, and nudges theirs. Returns whether there were any.
  bool DropSilent(Instant now);
  Instant NextTick() const;

 private:
  struct Child {
    MemberId id{};
    Role role = Role::kAgent;
    std::string address;
    std::uint32_t weight = 1;
    std::uint64_t asked = 0;
    SubtreeReport roll;  // With every member's intro.
    Instant rolled_at;
    Instant busy_until;
    Instant silent_at = tree::kNoTime;
    int wants = 0;
    Instant wants_counted_until;
  };

  std::optional<ConnectionId> MakeRoom(const Join& join, Instant now);

  TreeIo& io_;
  std::map<ConnectionId, Child> children_;
  absl::flat_hash_map<MemberId, int> redirected_;  // Lately, and how often.
  Instant redirected_at_;
};

}  // namespace mapperd
