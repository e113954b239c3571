// One node's part in the tree: proposals and verdicts go down, and rolls come up.
#pragma once

#include "mapperd/agreement/brood.h"
#include "mapperd/agreement/stock.h"
#include "mapperd/agreement/uplink.h"

namespace mapperd {

// A state machine for one thread. Time is passed in and must not decrease. Signatures are checked
// before a message gets here. Call Tick after every other call, and at NextTick.
//
// A node activates only what a verdict names, and never an earlier epoch than it has. It passes on
// only what it has staged, so a child can always fetch from its parent.
class Relay {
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
  Relay(World& world, const Self& self, std::shared_ptr<const Verdict> last, Epoch floor);

  void Introduce(Bytes intro, Instant now);

  // For a link that another node has dialed. Its role is from its credential.
  void OnAccepted(LinkId link, Role role, std::string host, Instant now);
  void OnMessage(LinkId link, Message message, Instant now);
  void OnClosed(LinkId link, const std::string& why, Instant now);
  void Tick(Instant now);
  Instant NextTick() const;

  // For candidates. Follow is also for when the lead has passed between two others.
  void Lead(Instant now);
  void Follow(Instant now);
  // These two are ignored unless it leads.
  void Propose(Offer offer, Instant now);
  void Announce(std::shared_ptr<const Verdict> verdict, Instant now);

  bool is_leading() const { return is_leading_; }
  bool is_led() const { return is_leading_ || (uplink_.place() && uplink_.place()->is_led); }
  const Uplink& uplink() const { return uplink_; }
  const Brood& brood() const { return brood_; }
  const std::shared_ptr<const Verdict>& active() const { return active_; }  // Or null.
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

  void HearCaller(LinkId link, const Caller& caller, const Message& message, Instant now);
  std::optional<std::string> WhyRefuse(Role role, const Join& join) const;
  void HearChild(LinkId link, Message message, Instant now);
  void HearParent(Message message, Instant now);
  void TakeOffer(Offer offer, Instant now);
  void TakeVerdict(std::shared_ptr<const Verdict> verdict);
  void TakeParcels(const Parcels& parcels, Instant now);

  void Advance(Instant now);
  bool Obtain(const Digest& digest, Epoch epoch, Instant now);
  bool Stage(std::span<const Parcel> parcels, Epoch epoch, Instant now);
  bool Note(const absl::Status& status, Instant now);
  bool CanServe(const Digest& digest) const { return is_leading_ || stock_.Holds(TagOf(digest)); }

  Place PlaceFor(Role child) const;
  void UpdatePlace(Instant now);
  void AskAll(const Message& message, Instant now);
  void NoteChange(Instant now);
  void SendRoll(Instant now);
  bool IsSettled() const;

  World& world_;
  const Self self_;
  Uplink uplink_;
  Brood brood_;
  Stock stock_;
  std::map<LinkId, Caller> callers_;  // They have yet to say what they want.
  bool is_leading_ = false;
  std::optional<Place> former_place_;  // A candidate's, under the last coordinator.

  Epoch floor_;
  std::shared_ptr<const Verdict> active_;
  std::shared_ptr<const Proposal> staged_;       // Until a verdict has reached its epoch.
  std::shared_ptr<const Verdict> next_verdict_;  // These two wait for their editions.
  std::optional<Offer> next_offer_;
  std::optional<Fetch> fetch_;
  Instant retry_at_;
  bool wants_whole_ = false;  // A patch has failed, perhaps on a damaged file.
  absl::Status fault_;
  bool is_unfit_ = false;  // The fault is this node's own, so it can serve no child.

  Member member_;  // This node.
  std::uint64_t members_version_ = 0;
  Place told_;  // To the children that are candidates.
  Instant beat_at_ = tree::kNoTime;

  // What the present parent has been told.
  struct Account {
    std::optional<LinkId> parent;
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
