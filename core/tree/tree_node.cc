#include "core/tree/tree_node.h"

#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 1s;
constexpr auto kCallerPatience = 5s;
constexpr auto kOwnBeat = tree::kBeat + 2s;  // Only if the coordinator's has not come.
// A roll goes up at once when all have answered, and otherwise after a pause that grows.
constexpr std::chrono::milliseconds kLeastPause = 20ms;
constexpr std::chrono::milliseconds kMostPause = 320ms;
constexpr std::size_t kMostIntroBytes = 1 << 20;  // In one roll. A longer intro is not passed on.

bool IsWhole(std::span<const Patch> parcels) {
  return parcels.size() == 1 && parcels[0].base == ShortDigest{};
}

}  // namespace

TreeNode::TreeNode(TreeIo& world, const Self& self, std::shared_ptr<const CommitNotice> last,
                   Epoch floor)
    : io_(world),
      self_(self),
      uplink_(world, self.role, self.candidates, {self.protocols, self.id, self.port}),
      brood_(world),
      patches_(world),
      floor_(floor),
      active_(std::move(last)),
      member_{.id = self.id} {
  if (!active_) return;
  member_.active = active_->record.epoch;
  floor_ = std::max(floor_, member_.active);
  patches_.SetActive(TagOf(active_->digest), member_.active);
}

void TreeNode::Introduce(Bytes intro, Instant now) {
  member_.intro = std::move(intro);
  NoteChange(now);
}

void TreeNode::Lead(Instant now) {
  if (std::exchange(is_leading_, true)) return;
  uplink_.Rest();
  next_verdict_.reset();
  next_offer_.reset();
  staged_.reset();
  if (former_place_) brood_.NudgeAll(former_place_->siblings, former_place_->parent);
  former_place_.reset();
  NoteChange(now);
}

void TreeNode::Follow(Instant now) {
  if (std::exchange(is_leading_, false)) {
    next_offer_.reset();
    staged_.reset();
  }
  for (const ConnectionId link : brood_.links()) {
    if (brood_.RoleOf(link) == Role::kCandidate) brood_.Drop(link);
  }
  uplink_.Leave("it is no longer the coordinator", now);
  NoteChange(now);
}

void TreeNode::Propose(ProposeMessage offer, Instant now) {
  if (is_leading_) TakeOffer(std::move(offer), now);
}

void TreeNode::Announce(std::shared_ptr<const CommitNotice> verdict, Instant now) {
  if (!is_leading_) return;
  TakeVerdict(std::move(verdict));
  retry_at_ = {};
  Advance(now);
}

void TreeNode::OnAccepted(ConnectionId link, Role role, std::string host, Instant now) {
  callers_[link] = {role, std::move(host), now + kCallerPatience};
}

void TreeNode::OnMessage(ConnectionId link, Message message, Instant now) {
  if (uplink_.Owns(link)) {
    HearParent(std::move(message), now);
  } else if (brood_.RoleOf(link)) {
    HearChild(link, std::move(message), now);
  } else if (const auto caller = callers_.extract(link)) {
    HearCaller(link, caller.mapped(), message, now);
  }
}

void TreeNode::OnClosed(ConnectionId link, const std::string& why, Instant now) {
  callers_.erase(link);
  if (uplink_.Owns(link)) uplink_.Leave(why, now);
  if (!brood_.RoleOf(link)) return;
  brood_.Drop(link);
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
  if (is_unfit_ && !is_leading_) return "it cannot keep a map";
  return std::nullopt;
}

void TreeNode::HearCaller(ConnectionId link, const Caller& caller, const Message& message,
                          Instant now) {
  const Join* join = std::get_if<Join>(&message);
  if (!join) {
    const ParentFailed* nudge = std::get_if<ParentFailed>(&message);
    if (nudge && uplink_.place() && uplink_.place()->parent == nudge->silent_parent) {
      uplink_.Leave("it does not answer the node above it", now);
    }
    return io_.Close(link);
  }
  if (std::optional<std::string> why = WhyRefuse(caller.role, *join)) {
    io_.Send(link, Refusal{*std::move(why)});
    return io_.Close(link);
  }
  const std::size_t children = brood_.size();
  const bool is_admitted =
      brood_.Admit(link, caller.role, fmt::format("{}:{}", caller.host, join->port), *join, now);
  if (is_admitted || brood_.size() != children) NoteChange(now);
  if (!is_admitted) return;
  brood_.Ask(link, PlaceFor(caller.role), now);
  if (active_ && CanServe(active_->digest)) brood_.Ask(link, Activate{active_}, now);
  if (staged_ && CanServe(staged_->digest)) {
    const Patch* parcel = patches_.FindParcel(TagOf(staged_->digest));
    brood_.Ask(
        link,
        parcel ? ProposeMessage{staged_, parcel->base, parcel->patch} : ProposeMessage{staged_},
        now);
  }
  beat_at_ = std::min(beat_at_, now + kOwnBeat);
}

void TreeNode::HearChild(ConnectionId link, Message message, Instant now) {
  const FetchRequest* want = std::get_if<FetchRequest>(&message);
  if (want && brood_.Grants(link, now)) return io_.Send(link, patches_.Serve(*want));
  if (SubtreeReport* roll = std::get_if<SubtreeReport>(&message)) {
    brood_.OnRoll(link, std::move(*roll), now);
  } else {
    brood_.Drop(link);  // Nothing comes from below that could pass for the coordinator's word.
  }
  NoteChange(now);
}

void TreeNode::HearParent(Message message, Instant now) {
  // Only a round waits for the roll. Otherwise one that is not whole would be a needless wake-up.
  if (!std::holds_alternative<Patches>(message)) {
    account_.pause = std::holds_alternative<ProposeMessage>(message) ? kLeastPause : kMostPause;
    account_.spoke_at = now;
  }
  if (const Redirect* redirect = std::get_if<Redirect>(&message)) {
    return uplink_.OnRedirect(redirect->address, now);
  }
  if (const Refusal* refusal = std::get_if<Refusal>(&message)) {
    return uplink_.Leave(refusal->reason, now);
  }
  JoinReply* place = std::get_if<JoinReply>(&message);
  if (!place && !uplink_.parent()) return uplink_.Leave("it spoke before it gave a place", now);
  if (place) {
    uplink_.OnPlace(std::move(*place), now);
    if (!uplink_.parent()) return;
    if (self_.role == Role::kCandidate) former_place_ = uplink_.place();
    if (account_.parent != uplink_.parent()) {
      account_ = {.parent = uplink_.parent(), .pause = kLeastPause};
      fetch_.reset();
      next_verdict_.reset();
      next_offer_.reset();
    }
  } else if (const Patches* parcels = std::get_if<Patches>(&message)) {
    uplink_.OnHeard(now);
    return TakeParcels(*parcels, now);
  } else if (ProposeMessage* offer = std::get_if<ProposeMessage>(&message)) {
    TakeOffer(std::move(*offer), now);
  } else if (Activate* activate = std::get_if<Activate>(&message)) {
    TakeVerdict(std::move(activate->verdict));
    Advance(now);
  } else {
    return uplink_.Leave("it spoke out of turn", now);
  }
  uplink_.OnHeard(now);
  ++account_.asked;
  account_.owes_whole_roll = true;
  NoteChange(now);
}

void TreeNode::TakeOffer(ProposeMessage offer, Instant now) {
  if (offer.proposal->epoch <= floor_) return;
  next_offer_ = std::move(offer);
  if (is_leading_) retry_at_ = {};
  Advance(now);
}

void TreeNode::TakeVerdict(std::shared_ptr<const CommitNotice> verdict) {
  if (!is_leading_ && active_ && verdict->Rivals(*active_)) return;
  // Within one epoch only the coordinator's side of a partition knows better than we do.
  const Epoch epoch = verdict->record.epoch;
  if (epoch > floor_ || (epoch == floor_ && (is_led() || member_.active < epoch))) {
    next_verdict_ = std::move(verdict);
  }
}

void TreeNode::TakeParcels(const Patches& parcels, Instant now) {
  const std::optional<Fetch> fetch = std::exchange(fetch_, std::nullopt);
  if (!fetch) return;
  if (parcels.parcels.empty()) {
    const bool is_still_wanted = next_verdict_ ? next_verdict_->digest == fetch->digest
                                 : next_offer_ ? next_offer_->proposal->digest == fetch->digest
                                               : false;
    if (is_still_wanted) return uplink_.Leave("it lacks the map that it named", now);
  } else if (parcels.parcels.back().digest != fetch->digest ||
             (fetch->is_whole && !IsWhole(parcels.parcels))) {
    return uplink_.Leave("it sent another map than the one asked for", now);
  } else if (!Stage(parcels.parcels, fetch->epoch, now) && IsWhole(parcels.parcels) && !is_unfit_) {
    uplink_.Leave(fmt::format("it sent a bad map: {}", std::string(fault_.message())), now);
  }
  Advance(now);
}

// A patch that fails may be bad, or its base may be. Only the whole edition tells who is to blame.
bool TreeNode::Stage(std::span<const Patch> parcels, Epoch epoch, Instant now) {
  const absl::Status status = patches_.Stage(parcels, epoch);
  wants_whole_ = !status.ok() && !absl::IsResourceExhausted(status);
  return (!wants_whole_ || IsWhole(parcels)) && Note(status, now);
}

// Returns whether `status` is OK, and otherwise has the work tried again later.
bool TreeNode::Note(const absl::Status& status, Instant now) {
  fault_ = status;
  is_unfit_ = !status.ok() && !absl::IsDataLoss(status) && !absl::IsOutOfRange(status);
  if (status.ok()) return true;
  retry_at_ = now + (is_unfit_ ? tree::kBeat : kRetry);
  if (is_unfit_ && !is_leading_) {
    for (const ConnectionId link : brood_.links()) brood_.Drop(link);
  }
  NoteChange(now);
  return false;
}

// Whether the edition is staged. If not, it is asked for.
bool TreeNode::Obtain(const Digest& digest, Epoch epoch, Instant now) {
  const ShortDigest tag = TagOf(digest);
  if (patches_.Holds(tag)) return true;
  if (next_offer_ && next_offer_->proposal->digest == digest && next_offer_->patch &&
      (next_offer_->base == ShortDigest{} || patches_.Holds(next_offer_->base))) {
    const Patch parcel{next_offer_->base, digest, std::exchange(next_offer_->patch, nullptr)};
    if (Stage({&parcel, 1}, epoch, now)) return true;
  }
  if (now < retry_at_) return false;
  if (is_leading_) {
    const absl::StatusOr<Patch> whole = io_.Whole(tag);
    return whole.ok() ? Stage({&*whole, 1}, epoch, now) : Note(whole.status(), now);
  }
  if (!fetch_ && uplink_.parent()) {
    const FetchRequest want{tag, wants_whole_ ? std::vector<ShortDigest>() : patches_.tags()};
    fetch_ = {digest, epoch, want.held.empty(), now + 3 * tree::kFetch};
    io_.Send(*uplink_.parent(), want);
  }
  return false;
}

// Works off the verdict that waits, and then the offer. The coordinator passes both on even if its
// own disk fails it, since the others have nobody else to turn to.
void TreeNode::Advance(Instant now) {
  if (const std::shared_ptr<const CommitNotice> verdict = next_verdict_) {
    const Epoch epoch = verdict->record.epoch;
    const bool is_staged = Obtain(verdict->digest, epoch, now);
    const bool is_active = is_staged && Note(io_.Activate(verdict), now);
    if (is_staged && !is_active && !absl::IsResourceExhausted(fault_))
      patches_.Forget(TagOf(verdict->digest));
    if (!is_active && !is_leading_ && !is_unfit_) return;
    if (is_active) {
      member_.active = epoch;
      patches_.SetActive(TagOf(verdict->digest), epoch);
    }
    if (is_active || is_leading_) {
      active_ = std::exchange(next_verdict_, nullptr);
      floor_ = epoch;
      if (staged_ && staged_->epoch <= epoch) staged_.reset();
      if (next_offer_ && next_offer_->proposal->epoch <= epoch) next_offer_.reset();
      AskAll(Activate{verdict}, now);
      NoteChange(now);
    }
  }
  if (!next_offer_) return;
  const ProposeMessage offer = *next_offer_;
  const ShortDigest tag = TagOf(offer.proposal->digest);
  const bool is_staged = Obtain(offer.proposal->digest, offer.proposal->epoch, now);
  if (!is_staged && !is_unfit_ && !is_leading_) return;
  const std::optional<Objection> objection =
      is_staged ? io_.Check(tag) : Objection{.reason = std::string(fault_.message())};
  member_.answered = tag;
  member_.objection = objection ? std::make_shared<const Objection>(*objection) : nullptr;
  next_offer_.reset();
  NoteChange(now);
  if (!is_staged && !is_leading_) return;
  staged_ = offer.proposal;
  AskAll(offer, now);
}

JoinReply TreeNode::PlaceFor(Role child) const {
  return {.protocols = self_.protocols,
          .parent = self_.id,
          // The candidates count as one level, so that an election moves nobody.
          .depth = self_.role == Role::kAgent ? 1 + uplink_.place().value_or(JoinReply()).depth : 0,
          .is_led = is_led(),
          .siblings = child == Role::kCandidate ? brood_.addresses() : std::vector<std::string>()};
}

void TreeNode::UpdatePlace(Instant now) {
  const JoinReply place = PlaceFor(is_leading_ ? Role::kCandidate : Role::kAgent);
  const bool is_beat = now >= beat_at_;
  if (place == told_ && !is_beat) return;
  const bool concerns_all = is_beat || place.depth != told_.depth || place.is_led != told_.is_led;
  told_ = place;
  for (const ConnectionId link : brood_.links()) {
    const Role role = *brood_.RoleOf(link);
    if (concerns_all || role == Role::kCandidate) brood_.Ask(link, PlaceFor(role), now);
  }
  if (is_beat) beat_at_ = brood_.size() > 0 ? now + kOwnBeat : tree::kNoTime;
}

void TreeNode::AskAll(const Message& message, Instant now) {
  UpdatePlace(now);  // A child judges a verdict by whether it is led.
  for (const ConnectionId link : brood_.links()) brood_.Ask(link, message, now);
  beat_at_ = brood_.size() > 0 ? now + kOwnBeat : tree::kNoTime;
}

void TreeNode::NoteChange(Instant now) {
  ++members_version_;
  if (now - account_.spoke_at > kRetry) account_.pause = kLeastPause;
  account_.roll_at = std::min(account_.roll_at, now + account_.pause);
}

bool TreeNode::IsSettled() const {
  return (is_unfit_ || (!next_verdict_ && !next_offer_)) && brood_.HasAnswered();
}

std::vector<Member> TreeNode::Members(Instant now) const {
  std::vector<Member> members = {member_};
  brood_.List(now, members);
  return members;
}

void TreeNode::SendRoll(Instant now) {
  SubtreeReport roll{.answers = account_.asked,
                     .is_whole = IsSettled(),
                     .members = Members(now),
                     .children = brood_.addresses()};
  if (roll.members.size() > tree::kMostMembers) roll.members.resize(tree::kMostMembers);
  account_.owes_whole_roll &= !roll.is_whole;
  account_.roll_at = tree::kNoTime;
  account_.spoke_at = now;
  account_.pause = std::min(2 * account_.pause, kMostPause);
  absl::flat_hash_map<MemberId, Bytes> known;
  std::size_t bytes = 0;
  for (Member& member : roll.members) {
    Bytes& sent = known[member.id] = account_.intros[member.id];
    const Bytes intro = std::exchange(member.intro, nullptr);
    if (!intro || intro == sent || intro->size() > kMostIntroBytes) continue;
    bytes += intro->size();
    if (bytes <= kMostIntroBytes) {
      member.intro = sent = intro;
    } else {
      account_.roll_at = now + kLeastPause;
    }
  }
  account_.intros = std::move(known);
  io_.Send(*uplink_.parent(), std::move(roll));
}

void TreeNode::Tick(Instant now) {
  std::erase_if(callers_, [&](const auto& caller) {
    if (now >= caller.second.expires_at) io_.Close(caller.first);
    return now >= caller.second.expires_at;
  });
  if (brood_.DropSilent(now)) NoteChange(now);
  if (fetch_ && now >= fetch_->expires_at) uplink_.Leave("it does not send the map", now);
  uplink_.Tick(1 + brood_.weight(), now);
  if (!uplink_.parent()) fetch_.reset();
  if (retry_at_ != Instant() && now >= retry_at_) {
    retry_at_ = {};
    Advance(now);
  }
  UpdatePlace(now);
  if (uplink_.parent() && (now >= account_.roll_at || (account_.owes_whole_roll && IsSettled()))) {
    SendRoll(now);
  }
}

Instant TreeNode::NextTick() const {
  Instant next = std::min({uplink_.NextTick(), brood_.NextTick(), beat_at_,
                           uplink_.parent() ? account_.roll_at : tree::kNoTime,
                           retry_at_ == Instant() ? tree::kNoTime : retry_at_,
                           fetch_ ? fetch_->expires_at : tree::kNoTime});
  for (const auto& [link, caller] : callers_) next = std::min(next, caller.expires_at);
  return next;
}

}  // namespace mapperd
