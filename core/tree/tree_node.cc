#include "core/tree/tree_node.h"

#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryDelay = 1s;
constexpr auto kFirstMessageTimeout = 5s;
// Normally the coordinator's repeated commit notice is the heartbeat. A node sends its own
// heartbeat only if that notice is late.
constexpr auto kOwnHeartbeat = tree::kHeartbeatInterval + 2s;
// A subtree report is sent as soon as the whole subtree has answered. Until then, partial reports
// are sent after a delay that doubles each time.
constexpr std::chrono::milliseconds kMinReportDelay = 20ms;
constexpr std::chrono::milliseconds kMaxReportDelay = 320ms;
// For all the node reports in one subtree report. A single larger node report is never forwarded.
constexpr std::size_t kMaxNodeReportBytes = 1 << 20;

bool IsFullPatch(std::span<const Patch> patches) {
  return patches.size() == 1 && patches[0].base == ShortDigest{};
}

}  // namespace

TreeNode::TreeNode(TreeIo& io, const Self& self, std::shared_ptr<const CommitNotice> last,
                   Epoch min_epoch)
    : io_(io),
      self_(self),
      parent_(io, self.role, self.candidates, {self.protocols, self.id, self.port}),
      children_(io),
      patches_(io),
      min_epoch_(min_epoch),
      active_(std::move(last)),
      member_{.id = self.id} {
  if (!active_) return;
  member_.active = active_->record.epoch;
  min_epoch_ = std::max(min_epoch_, member_.active);
  patches_.SetActive(ShortDigestOf(active_->digest), member_.active);
}

void TreeNode::SetNodeReport(Bytes node_report, Instant now) {
  member_.node_report = std::move(node_report);
  NoteChange(now);
}

void TreeNode::Lead(Instant now) {
  if (std::exchange(is_leading_, true)) return;
  parent_.Stop();
  pending_notice_.reset();
  pending_propose_.reset();
  staged_.reset();
  if (last_join_reply_)
    children_.SendParentFailed(last_join_reply_->siblings, last_join_reply_->parent);
  last_join_reply_.reset();
  NoteChange(now);
}

void TreeNode::Follow(Instant now) {
  if (std::exchange(is_leading_, false)) {
    pending_propose_.reset();
    staged_.reset();
  }
  for (const ConnectionId connection : children_.connections()) {
    if (children_.RoleOf(connection) == Role::kCandidate) children_.Drop(connection);
  }
  parent_.Leave("it is no longer the coordinator", now);
  NoteChange(now);
}

void TreeNode::Propose(ProposeMessage propose, Instant now) {
  if (is_leading_) OnPropose(std::move(propose), now);
}

void TreeNode::Announce(std::shared_ptr<const CommitNotice> notice, Instant now) {
  if (!is_leading_) return;
  OnCommitNotice(std::move(notice));
  retry_at_ = {};
  Advance(now);
}

void TreeNode::OnAccepted(ConnectionId connection, Role role, std::string host, Instant now) {
  unidentified_[connection] = {role, std::move(host), now + kFirstMessageTimeout};
}

void TreeNode::OnMessage(ConnectionId connection, Message message, Instant now) {
  if (parent_.Owns(connection)) {
    OnParentMessage(std::move(message), now);
  } else if (children_.RoleOf(connection)) {
    OnChildMessage(connection, std::move(message), now);
  } else if (const auto peer = unidentified_.extract(connection)) {
    OnFirstMessage(connection, peer.mapped(), message, now);
  }
}

void TreeNode::OnClosed(ConnectionId connection, const std::string& why, Instant now) {
  unidentified_.erase(connection);
  if (parent_.Owns(connection)) parent_.Leave(why, now);
  if (!children_.RoleOf(connection)) return;
  children_.Drop(connection);
  NoteChange(now);
}

std::optional<std::string> TreeNode::WhyRefuse(Role role, const Join& join) const {
  if (!join.protocols.Overlap(self_.protocols)) {
    return fmt::format("it speaks protocols {} to {}, and this node {} to {}",
                       self_.protocols.oldest, self_.protocols.newest, join.protocols.oldest,
                       join.protocols.newest);
  }
  if (join.id == self_.id || (role == Role::kCandidate && !is_leading_)) {
    return "it is not the coordinator";
  }
  if (cannot_store_ && !is_leading_) return "it cannot keep a map";
  return std::nullopt;
}

void TreeNode::OnFirstMessage(ConnectionId connection, const Unidentified& peer,
                              const Message& message, Instant now) {
  const Join* join = std::get_if<Join>(&message);
  if (!join) {
    const ParentFailed* failed = std::get_if<ParentFailed>(&message);
    if (failed && parent_.join_reply() && parent_.join_reply()->parent == failed->silent_parent) {
      parent_.Leave("it does not answer the node above it", now);
    }
    return io_.Close(connection);
  }
  if (std::optional<std::string> why = WhyRefuse(peer.role, *join)) {
    io_.Send(connection, Refusal{*std::move(why)});
    return io_.Close(connection);
  }
  const std::size_t size_before = children_.size();
  const bool is_admitted = children_.Admit(connection, peer.role,
                                           fmt::format("{}:{}", peer.host, join->port), *join, now);
  if (is_admitted || children_.size() != size_before) NoteChange(now);
  if (!is_admitted) return;
  children_.SendAndAwaitReport(connection, JoinReplyFor(peer.role), now);
  if (active_ && CanServe(active_->digest))
    children_.SendAndAwaitReport(connection, Activate{active_}, now);
  if (staged_ && CanServe(staged_->digest)) {
    const Patch* patch = patches_.FindPatch(ShortDigestOf(staged_->digest));
    children_.SendAndAwaitReport(
        connection,
        patch ? ProposeMessage{staged_, patch->base, patch->patch} : ProposeMessage{staged_}, now);
  }
  heartbeat_at_ = std::min(heartbeat_at_, now + kOwnHeartbeat);
}

void TreeNode::OnChildMessage(ConnectionId connection, Message message, Instant now) {
  const FetchRequest* request = std::get_if<FetchRequest>(&message);
  if (request && children_.AllowFetch(connection, now))
    return io_.Send(connection, patches_.Serve(*request));
  if (SubtreeReport* report = std::get_if<SubtreeReport>(&message)) {
    children_.OnSubtreeReport(connection, std::move(*report), now);
  } else {
    children_.Drop(connection);  // A child must never send a proposal or a commit notice.
  }
  NoteChange(now);
}

void TreeNode::OnParentMessage(Message message, Instant now) {
  // Only a round waits for subtree reports. After other messages, an early partial report would
  // wake the parent for nothing.
  if (!std::holds_alternative<Patches>(message)) {
    session_.report_delay =
        std::holds_alternative<ProposeMessage>(message) ? kMinReportDelay : kMaxReportDelay;
    session_.last_message_at = now;
  }
  if (const Redirect* redirect = std::get_if<Redirect>(&message)) {
    return parent_.OnRedirect(redirect->address, now);
  }
  if (const Refusal* refusal = std::get_if<Refusal>(&message)) {
    return parent_.Leave(refusal->reason, now);
  }
  JoinReply* join_reply = std::get_if<JoinReply>(&message);
  if (!join_reply && !parent_.parent())
    return parent_.Leave("it sent a message before it admitted this node", now);
  if (join_reply) {
    parent_.OnJoinReply(std::move(*join_reply), now);
    if (!parent_.parent()) return;
    if (self_.role == Role::kCandidate) last_join_reply_ = parent_.join_reply();
    if (session_.parent != parent_.parent()) {
      session_ = {.parent = parent_.parent(), .report_delay = kMinReportDelay};
      fetch_.reset();
      pending_notice_.reset();
      pending_propose_.reset();
    }
  } else if (const Patches* patches = std::get_if<Patches>(&message)) {
    parent_.OnMessage(now);
    return OnPatches(*patches, now);
  } else if (ProposeMessage* propose = std::get_if<ProposeMessage>(&message)) {
    OnPropose(std::move(*propose), now);
  } else if (Activate* activate = std::get_if<Activate>(&message)) {
    OnCommitNotice(std::move(activate->notice));
    Advance(now);
  } else {
    return parent_.Leave("it sent an unexpected message", now);
  }
  parent_.OnMessage(now);
  ++session_.received;
  session_.owes_complete_report = true;
  NoteChange(now);
}

void TreeNode::OnPropose(ProposeMessage propose, Instant now) {
  if (propose.proposal->epoch <= min_epoch_) return;
  pending_propose_ = std::move(propose);
  if (is_leading_) retry_at_ = {};
  Advance(now);
}

void TreeNode::OnCommitNotice(std::shared_ptr<const CommitNotice> notice) {
  if (!is_leading_ && active_ && notice->ConflictsWith(*active_)) return;
  // A notice for the current epoch updates `installed` and the problems. It is accepted only from a
  // tree that has the coordinator, because the other side of a partition may repeat an older
  // notice.
  const Epoch epoch = notice->record.epoch;
  if (epoch > min_epoch_ ||
      (epoch == min_epoch_ && (has_coordinator() || member_.active < epoch))) {
    pending_notice_ = std::move(notice);
  }
}

void TreeNode::OnPatches(const Patches& patches, Instant now) {
  const std::optional<Fetch> fetch = std::exchange(fetch_, std::nullopt);
  if (!fetch) return;
  if (patches.patches.empty()) {
    const bool is_still_wanted =
        pending_notice_ ? pending_notice_->digest == fetch->digest
                        : pending_propose_ && pending_propose_->proposal->digest == fetch->digest;
    if (is_still_wanted) return parent_.Leave("it lacks the map that it named", now);
  } else if (patches.patches.back().digest != fetch->digest ||
             (fetch->wants_full_patch && !IsFullPatch(patches.patches))) {
    return parent_.Leave("it sent another map than the one asked for", now);
  } else if (!Stage(patches.patches, fetch->epoch, now) && IsFullPatch(patches.patches) &&
             !cannot_store_) {
    parent_.Leave(fmt::format("it sent a bad map: {}", std::string(error_.message())), now);
  }
  Advance(now);
}

// If a patch fails, either the patch or its base may be bad. Only a full patch shows which, so the
// failure of any other patch is not recorded as an error.
bool TreeNode::Stage(std::span<const Patch> patches, Epoch epoch, Instant now) {
  const absl::Status status = patches_.Stage(patches, epoch);
  wants_full_patch_ = !status.ok() && !absl::IsResourceExhausted(status);
  return (!wants_full_patch_ || IsFullPatch(patches)) && RecordResult(status, now);
}

bool TreeNode::RecordResult(const absl::Status& status, Instant now) {
  error_ = status;
  cannot_store_ = !status.ok() && !absl::IsDataLoss(status) && !absl::IsOutOfRange(status);
  if (status.ok()) return true;
  retry_at_ = now + (cannot_store_ ? tree::kHeartbeatInterval : kRetryDelay);
  if (cannot_store_ && !is_leading_) {
    for (const ConnectionId connection : children_.connections()) children_.Drop(connection);
  }
  NoteChange(now);
  return false;
}

bool TreeNode::StageOrFetch(const Digest& digest, Epoch epoch, Instant now) {
  const ShortDigest short_digest = ShortDigestOf(digest);
  if (patches_.Holds(short_digest)) return true;
  if (pending_propose_ && pending_propose_->proposal->digest == digest && pending_propose_->patch &&
      (pending_propose_->base == ShortDigest{} || patches_.Holds(pending_propose_->base))) {
    const Patch patch{pending_propose_->base, digest,
                      std::exchange(pending_propose_->patch, nullptr)};
    if (Stage({&patch, 1}, epoch, now)) return true;
  }
  if (now < retry_at_) return false;
  if (is_leading_) {
    const absl::StatusOr<Patch> full = io_.FullPatch(short_digest);
    return full.ok() ? Stage({&*full, 1}, epoch, now) : RecordResult(full.status(), now);
  }
  if (!fetch_ && parent_.parent()) {
    const FetchRequest request{
        short_digest, wants_full_patch_ ? std::vector<ShortDigest>() : patches_.held_digests()};
    fetch_ = {digest, epoch, request.held.empty(), now + 3 * tree::kFetchTimeout};
    io_.Send(*parent_.parent(), request);
  }
  return false;
}

// The coordinator forwards notices and proposals even if its own disk fails, because the other
// nodes have no other source.
void TreeNode::Advance(Instant now) {
  if (pending_notice_ && !ActivatePendingNotice(now)) return;
  if (pending_propose_) AnswerPendingProposal(now);
}

bool TreeNode::ActivatePendingNotice(Instant now) {
  const std::shared_ptr<const CommitNotice> notice = pending_notice_;
  const Epoch epoch = notice->record.epoch;
  const bool is_staged = StageOrFetch(notice->digest, epoch, now);
  const bool is_active = is_staged && RecordResult(io_.Activate(notice), now);
  if (is_active) {
    member_.active = epoch;
    patches_.SetActive(ShortDigestOf(notice->digest), epoch);
  } else if (is_staged && !absl::IsResourceExhausted(error_)) {
    patches_.Forget(ShortDigestOf(notice->digest));
  }
  // A node that cannot store maps goes on to the proposal, so that it can object.
  if (!is_active && !is_leading_) return cannot_store_;

  active_ = std::exchange(pending_notice_, nullptr);
  min_epoch_ = epoch;
  if (staged_ && staged_->epoch <= epoch) staged_.reset();
  if (pending_propose_ && pending_propose_->proposal->epoch <= epoch) pending_propose_.reset();
  SendToChildren(Activate{notice}, now);
  NoteChange(now);
  return true;
}

void TreeNode::AnswerPendingProposal(Instant now) {
  const ProposeMessage propose = *pending_propose_;
  const ShortDigest proposed = ShortDigestOf(propose.proposal->digest);
  const bool is_staged = StageOrFetch(propose.proposal->digest, propose.proposal->epoch, now);
  if (!is_staged && !cannot_store_ && !is_leading_) return;
  const std::optional<Objection> objection =
      is_staged ? io_.Check(proposed) : Objection{.reason = std::string(error_.message())};
  member_.answered = proposed;
  member_.objection = objection ? std::make_shared<const Objection>(*objection) : nullptr;
  pending_propose_.reset();
  NoteChange(now);
  if (!is_staged && !is_leading_) return;
  staged_ = propose.proposal;
  SendToChildren(propose, now);
}

JoinReply TreeNode::JoinReplyFor(Role child) const {
  return {
      .protocols = self_.protocols,
      .parent = self_.id,
      // All candidates have depth 0, so an election changes no agent's depth.
      .depth =
          self_.role == Role::kAgent ? 1 + parent_.join_reply().value_or(JoinReply()).depth : 0,
      .has_coordinator = has_coordinator(),
      .siblings = child == Role::kCandidate ? children_.addresses() : std::vector<std::string>()};
}

void TreeNode::UpdateJoinReplies(Instant now) {
  const JoinReply join_reply = JoinReplyFor(is_leading_ ? Role::kCandidate : Role::kAgent);
  const bool is_heartbeat = now >= heartbeat_at_;
  if (join_reply == sent_join_reply_ && !is_heartbeat) return;
  const bool concerns_all = is_heartbeat || join_reply.depth != sent_join_reply_.depth ||
                            join_reply.has_coordinator != sent_join_reply_.has_coordinator;
  sent_join_reply_ = join_reply;
  for (const ConnectionId connection : children_.connections()) {
    const Role role = *children_.RoleOf(connection);
    if (concerns_all || role == Role::kCandidate)
      children_.SendAndAwaitReport(connection, JoinReplyFor(role), now);
  }
  if (is_heartbeat) heartbeat_at_ = children_.size() > 0 ? now + kOwnHeartbeat : tree::kNoTime;
}

void TreeNode::SendToChildren(const Message& message, Instant now) {
  // A child needs to know whether there is a coordinator before it gets a notice.
  UpdateJoinReplies(now);
  for (const ConnectionId connection : children_.connections())
    children_.SendAndAwaitReport(connection, message, now);
  heartbeat_at_ = children_.size() > 0 ? now + kOwnHeartbeat : tree::kNoTime;
}

void TreeNode::NoteChange(Instant now) {
  ++members_version_;
  if (now - session_.last_message_at > kRetryDelay) session_.report_delay = kMinReportDelay;
  session_.report_at = std::min(session_.report_at, now + session_.report_delay);
}

bool TreeNode::HasSubtreeAnswered() const {
  return (cannot_store_ || (!pending_notice_ && !pending_propose_)) && children_.HasAnswered();
}

std::vector<Member> TreeNode::Members(Instant now) const {
  std::vector<Member> members = {member_};
  children_.List(now, members);
  return members;
}

void TreeNode::SendSubtreeReport(Instant now) {
  SubtreeReport report{.answers = session_.received,
                       .is_complete = HasSubtreeAnswered(),
                       .members = Members(now),
                       .children = children_.addresses()};
  if (report.members.size() > tree::kMaxMembers) report.members.resize(tree::kMaxMembers);
  session_.owes_complete_report &= !report.is_complete;
  session_.report_at = tree::kNoTime;
  session_.last_message_at = now;
  session_.report_delay = std::min(2 * session_.report_delay, kMaxReportDelay);
  absl::flat_hash_map<MemberId, Bytes> known;
  std::size_t bytes = 0;
  for (Member& member : report.members) {
    Bytes& sent = known[member.id] = session_.node_reports[member.id];
    const Bytes node_report = std::exchange(member.node_report, nullptr);
    if (!node_report || node_report == sent || node_report->size() > kMaxNodeReportBytes) continue;
    bytes += node_report->size();
    if (bytes <= kMaxNodeReportBytes) {
      member.node_report = sent = node_report;
    } else {
      session_.report_at = now + kMinReportDelay;
    }
  }
  session_.node_reports = std::move(known);
  io_.Send(*parent_.parent(), std::move(report));
}

void TreeNode::Tick(Instant now) {
  std::erase_if(unidentified_, [&](const auto& peer) {
    if (now >= peer.second.expires_at) io_.Close(peer.first);
    return now >= peer.second.expires_at;
  });
  if (children_.DropSilent(now)) NoteChange(now);
  if (fetch_ && now >= fetch_->expires_at) parent_.Leave("it does not send the map", now);
  parent_.Tick(1 + children_.weight(), now);
  if (!parent_.parent()) fetch_.reset();
  if (retry_at_ != Instant() && now >= retry_at_) {
    retry_at_ = {};
    Advance(now);
  }
  UpdateJoinReplies(now);
  if (parent_.parent() &&
      (now >= session_.report_at || (session_.owes_complete_report && HasSubtreeAnswered()))) {
    SendSubtreeReport(now);
  }
}

Instant TreeNode::NextTick() const {
  Instant next = std::min({parent_.NextTick(), children_.NextTick(), heartbeat_at_,
                           parent_.parent() ? session_.report_at : tree::kNoTime,
                           retry_at_ == Instant() ? tree::kNoTime : retry_at_,
                           fetch_ ? fetch_->expires_at : tree::kNoTime});
  for (const auto& [connection, peer] : unidentified_) next = std::min(next, peer.expires_at);
  return next;
}

}  // namespace mapperd
