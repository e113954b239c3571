// One node's part in the agent tree: it stages proposals and activates commit notices from its
// parent, forwards both to its children, and sends its parent subtree reports.
#pragma once

#include "core/tree/children.h"
#include "core/tree/parent_connection.h"
#include "core/tree/patch_cache.h"

namespace mapperd {

// A state machine for one thread. The time is passed in, and must not decrease. The caller checks
// signatures before it passes a message in. Call Tick() after every other call, and at NextTick().
//
// A node activates only a file set that a commit notice names, and its epoch never goes back. It
// forwards only what it has staged, so a child can always fetch a file set from its parent.
class TreeNode {
 public:
  struct Self {
    MemberId id{};
    Role role = Role::kAgent;
    std::uint16_t port = 0;
    std::vector<std::string> candidates;  // Their addresses. Empty for a standalone daemon.
    Protocols protocols;
  };

  // `last` is the notice that was active before a restart, or null. `io` must still have its file
  // set. No epoch below `min_epoch` is activated.
  TreeNode(TreeIo& io, const Self& self, std::shared_ptr<const CommitNotice> last, Epoch min_epoch);

  // Sets the encoded NodeReport that this node sends to the coordinator.
  void SetNodeReport(Bytes node_report, Instant now);

  // Another node has dialed this one. `role` comes from that node's credential.
  void OnAccepted(ConnectionId connection, Role role, std::string host, Instant now);
  void OnMessage(ConnectionId connection, Message message, Instant now);
  void OnClosed(ConnectionId connection, const std::string& why, Instant now);
  void Tick(Instant now);
  Instant NextTick() const;

  // Only for candidates. Lead() makes this node the root. Follow() makes it look for the
  // coordinator: call it when this node stops leading, and when any other node starts to lead.
  void Lead(Instant now);
  void Follow(Instant now);
  // Propose() and Announce() do nothing unless this node leads.
  void Propose(ProposeMessage propose, Instant now);
  void Announce(std::shared_ptr<const CommitNotice> notice, Instant now);

  bool is_leading() const { return is_leading_; }
  // True if the root of this node's tree is the coordinator.
  bool has_coordinator() const {
    return is_leading_ || (parent_.join_reply() && parent_.join_reply()->has_coordinator);
  }
  const ParentConnection& parent_connection() const { return parent_; }
  const Children& children() const { return children_; }
  const std::shared_ptr<const CommitNotice>& active() const { return active_; }  // May be null.
  // Why the last attempt to stage or activate a file set failed.
  const absl::Status& last_error() const { return error_; }
  // This node first, then every node below it.
  std::vector<Member> Members(Instant now) const;
  // Increases whenever Members() may have changed.
  std::uint64_t members_version() const { return members_version_; }

 private:
  // A node that has dialed this one, and has not sent its first message yet.
  struct Unidentified {
    Role role = Role::kAgent;
    std::string host;
    Instant expires_at;
  };
  // A FetchRequest that the parent has not answered yet.
  struct Fetch {
    Digest digest{};
    Epoch epoch{};
    bool wants_full_patch = false;  // The request offered no base.
    Instant expires_at;
  };
  // The state of this node's exchange of messages with its current parent. It starts afresh with
  // each parent.
  struct ParentSession {
    std::optional<ConnectionId> parent;
    std::uint64_t received = 0;  // Messages that a subtree report must answer.
    bool owes_complete_report = false;
    Instant report_at = tree::kNoTime;
    Instant last_message_at;  // In either direction.
    std::chrono::milliseconds report_delay{};
    absl::flat_hash_map<MemberId, Bytes> node_reports;  // Those that the parent already has.
  };

  void OnFirstMessage(ConnectionId connection, const Unidentified& peer, const Message& message,
                      Instant now);
  std::optional<std::string> WhyRefuse(Role role, const Join& join) const;
  void OnChildMessage(ConnectionId connection, Message message, Instant now);
  void OnParentMessage(Message message, Instant now);
  void OnPropose(ProposeMessage propose, Instant now);
  void OnCommitNotice(std::shared_ptr<const CommitNotice> notice);
  void OnPatches(const Patches& patches, Instant now);

  // Handles the pending commit notice, and then the pending proposal, as far as their file sets
  // can be staged.
  void Advance(Instant now);
  // Returns false if the pending proposal must wait for the notice.
  bool ActivatePendingNotice(Instant now);
  void AnswerPendingProposal(Instant now);
  // Returns true if the file set is staged. Otherwise it asks the parent for the file set.
  bool StageOrFetch(const Digest& digest, Epoch epoch, Instant now);
  bool Stage(std::span<const Patch> patches, Epoch epoch, Instant now);
  // Returns true if `status` is OK. Otherwise it schedules a retry.
  bool RecordResult(const absl::Status& status, Instant now);
  bool CanServe(const Digest& digest) const {
    return is_leading_ || patches_.Holds(ShortDigestOf(digest));
  }

  JoinReply JoinReplyFor(Role child) const;
  // Sends the children a new JoinReply if it has changed, or if a heartbeat is due.
  void UpdateJoinReplies(Instant now);
  void SendToChildren(const Message& message, Instant now);
  // Schedules a subtree report, because Members() may have changed.
  void NoteChange(Instant now);
  void SendSubtreeReport(Instant now);
  bool HasSubtreeAnswered() const;

  TreeIo& io_;
  const Self self_;
  ParentConnection parent_;
  ParentSession session_;
  Children children_;
  PatchCache patches_;
  std::map<ConnectionId, Unidentified> unidentified_;
  bool is_leading_ = false;
  std::optional<JoinReply> last_join_reply_;  // On a candidate: from the last coordinator.

  Epoch min_epoch_;
  std::shared_ptr<const CommitNotice> active_;
  std::shared_ptr<const Proposal> staged_;  // Kept until a commit notice reaches its epoch.
  std::shared_ptr<const CommitNotice> pending_notice_;  // Waits for its file set.
  std::optional<ProposeMessage> pending_propose_;       // Waits for its file set.
  std::optional<Fetch> fetch_;
  Instant retry_at_;               // Zero if no retry is scheduled.
  bool wants_full_patch_ = false;  // A patch has failed, perhaps because its base is damaged.
  absl::Status error_;
  bool cannot_store_ = false;  // error_ is this node's own fault, so it cannot serve children.

  Member member_;  // This node.
  std::uint64_t members_version_ = 0;
  JoinReply sent_join_reply_;  // On the coordinator, the version that candidates get.
  Instant heartbeat_at_ = tree::kNoTime;
};

}  // namespace mapperd
