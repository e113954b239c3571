// One node's part in the tree: proposals and verdicts go down, and rolls come up.
#pragma once

#include "core/tree/children.h"
#include "core/tree/parent_connection.h"
#include "core/tree/patch_cache.h"

namespace mapperd {

// A state machine for one thread. Time is passed in and must not decrease. Signatures are checked
// before a message gets here. Call Tick after every other call, and at NextTick.
//
// A node activates only what a verdict names, and never an earlier epoch than it has. It passes on
// only what it has staged, so a child can always fetch from its parent.
class TreeNode {
 public:
  struct Self {
    MemberId id{};
    Role role = Role::kAgent;
    std::uint16_t port = 0;
    std::vector<std::string> candidates;  // Empty for a daemon that is alone.
    Protocols protocols;
  };

  // `last` is what was active before a restart, if the world still has its edition. No epoch below
  // `floor` is activated.
  TreeNode(TreeIo& world, const Self& self, std::shared_ptr<const CommitNotice> last, Epoch floor);

  void Introduce(Bytes intro, Instant now);

  // For a link that another node has dialed. Its role is from its credential.
  void OnAccepted(ConnectionId link, Role role, std::string host, Instant now);
  void OnMessage(ConnectionId link, Message message, Instant now);
  void OnClosed(ConnectionId link, const std::string& why, Instant now);
  void Tick(Instant now);
  Instant NextTick() const;

  // For candidates. Follow is also for when the lead has passed between two others.
  void Lead(Instant now);
  void Follow(Instant now);
  // These two are ignored unless it leads.
  void Propose(ProposeMessage offer, Instant now);
  void Announce(std::shared_ptr<const CommitNotice> verdict, Instant now);

  bool is_leading() const { return is_leading_; }
  bool is_led() const { return is_leading_ || (uplink_.place() && uplink_.place()->is_led); }
  const ParentConnection& uplink() const { return uplink_; }
  const Children& brood() const { return brood_; }
  const std::shared_ptr<const CommitNotice>& active() const { return active_; }  // Or null.
  const absl::Status& fault() const { return fault_; }  // Why it cannot stage or activate.
  // This node first, then all below it.
  std::vector<Member> Members(Instant now) const;
  std::uint64_t members_version() const { return members_version_; }  // Grows when they change.

 private:
  struct Caller {
    Role role = Role::kAgent;
    std::string host;
    Instant expires_at;
  };
  struct Fetch {
    Digest digest{};
    Epoch epoch{};
    bool is_whole = false;
    Instant expires_at;
  };

  void HearCaller(ConnectionId link, const Caller& caller, const Message& message, Instant now);
  std::optional<std::string> WhyRefuse(Role role, const Join& join) const;
  void HearChild(ConnectionId link, Message message, Instant now);
  void HearParent(Message message, Instant now);
  void TakeOffer(ProposeMessage offer, Instant now);
  void TakeVerdict(std::shared_ptr<const CommitNotice> verdict);
  void TakeParcels(const Patches& parcels, Instant now);

  void Advance(Instant now);
  bool Obtain(const Digest& digest, Epoch epoch, Instant now);
  bool Stage(std::span<const Patch> parcels, Epoch epoch, Instant now);
  bool Note(const absl::Status& status, Instant now);
  bool CanServe(const Digest& digest) const { return is_leading_ || patches_.Holds(TagOf(digest)); }

  JoinReply PlaceFor(Role child) const;
  void UpdatePlace(Instant now);
  void AskAll(const Message& message, Instant now);
  void NoteChange(Instant now);
  void SendRoll(Instant now);
  bool IsSettled() const;

  TreeIo& io_;
  const Self self_;
  ParentConnection uplink_;
  Children brood_;
  PatchCache patches_;
  std::map<ConnectionId, Caller> callers_;  // They have yet to say what they want.
  bool is_leading_ = false;
  std::optional<JoinReply> former_place_;  // A candidate's, under the last coordinator.

  Epoch floor_;
  std::shared_ptr<const CommitNotice> active_;
  std::shared_ptr<const Proposal> staged_;            // Until a verdict has reached its epoch.
  std::shared_ptr<const CommitNotice> next_verdict_;  // These two wait for their editions.
  std::optional<ProposeMessage> next_offer_;
  std::optional<Fetch> fetch_;
  Instant retry_at_;
  bool wants_whole_ = false;  // A patch has failed, perhaps on a damaged file.
  absl::Status fault_;
  bool is_unfit_ = false;  // The fault is this node's own, so it can serve no child.

  Member member_;  // This node.
  std::uint64_t members_version_ = 0;
  JoinReply told_;  // To the children that are candidates.
  Instant beat_at_ = tree::kNoTime;

  // What the present parent has been told.
  struct Account {
    std::optional<ConnectionId> parent;
    std::uint64_t asked = 0;
    bool owes_whole_roll = false;
    Instant roll_at = tree::kNoTime;
    Instant spoke_at;  // Either side, last.
    std::chrono::milliseconds pause{};
    absl::flat_hash_map<MemberId, Bytes> intros;
  };
  Account account_;
};

}  // namespace mapperd
