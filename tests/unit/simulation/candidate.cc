#include "tests/unit/simulation/candidate.h"

#include "core/routing/repair.h"
#include "core/routing/router.h"
#include "core/verify/disturbance.h"
#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {
namespace {

constexpr Duration kRetry = 500ms;

bool MovesWorkingRoute(const Map& from, const Map& to) {
  return Compare(from.fabric, from.routing.routes, to.fabric, to.routing.routes).excess > 0;
}

}  // namespace

Instant Candidate::now() const { return cluster_.stage.now(); }

bool Candidate::Step() {
  if (is_committing()) return Finish();
  return FollowMaster() || FollowLease() || Load() || FollowVerdicts() || HearMembers() ||
         Judge() || Begin() || RepairAlone() || Heartbeat();
}

Instant Candidate::NextStep() const {
  if (is_committing()) return tree::kNoTime;
  Instant next = change_ ? change_->round->NextJudgement(now()) : tree::kNoTime;
  for (const Instant at :
       {retry_at_, alone_again_at_, beat_at_, debouncer_.due(), custody_.alone_from()}) {
    if (at > now()) next = std::min(next, at);
  }
  return next;
}

bool Candidate::SeesFault() const { return custody_.base()->fabric != cluster_.switches.fabric(); }

bool Candidate::FollowMaster() {
  const Switches::Master& master = cluster_.switches.master();
  if (std::exchange(master_run_, master.run) == master.run) return false;
  const bool is_beside = master.beside == daemon_.index();
  change_.reset();
  custody_.SetBesideMaster(false, now());
  custody_.SetBesideMaster(is_beside, now());
  cluster_.etcd.Claim(daemon_.index(), is_beside);
  const MapPtr& held = cluster_.switches.held();
  if (is_beside && held && !cluster_.stage.Has(Plant::kIgnoreSwitches)) custody_.ActAlone(*held);
  if (is_loaded_ && !held && custody_.base()->epoch != Epoch{}) Install(custody_.base());
  return true;
}

bool Candidate::FollowLease() {
  const Etcd::View view = cluster_.etcd.view(daemon_.index());
  const bool has_passed = view.leader >= 0 && view.leader != leader_;
  if (view.term == term_ && !has_passed) return false;
  if (term_ != 0 || (view.term == 0 && leader_ >= 0)) {
    custody_.StepDown();
    daemon_.relay().Follow(now());
    change_.reset();
    prints_.clear();
    beat_at_ = tree::kNoTime;
  }
  term_ = view.term;
  leader_ = view.leader;
  is_loaded_ = false;
  retry_at_ = {};
  return true;
}

bool Candidate::Load() {
  if (term_ == 0 || is_loaded_ || now() < retry_at_) return false;
  if (!cluster_.etcd.Answers(daemon_.index())) {
    retry_at_ = now() + kRetry;
    return true;
  }
  const Entry& latest = cluster_.etcd.latest();
  is_loaded_ = true;
  has_failed_ = false;
  intros_ = latest.intros;
  intros_.resize(cluster_.size());
  members_version_.reset();
  custody_.Lead(latest.map);
  daemon_.relay().Lead(now());
  if (latest.map->epoch == Epoch{}) return true;
  if (!custody_.is_provisional()) Install(latest.map);
  // It goes on from the edition that the nodes hold if it can, or else the epoch gets another.
  const std::shared_ptr<const CommitNotice> active = daemon_.relay().active();
  const bool can_reprint = active && active->record.epoch == latest.map->epoch &&
                           daemon_.Whole(TagOf(active->digest)).ok();
  digest_ = can_reprint ? active->digest : Print(latest.map);
  prints_.insert(TagOf(digest_));
  Announce(latest.map->epoch, digest_);
  return true;
}

bool Candidate::FollowVerdicts() {
  const std::shared_ptr<const CommitNotice>& active = daemon_.relay().active();
  return active && active->record.epoch > custody_.committed()->epoch &&
         custody_.Follow(cluster_.edition(TagOf(active->digest)).map);
}

bool Candidate::HearMembers() {
  const TreeNode& relay = daemon_.relay();
  if (!is_loaded_ || members_version_ == relay.members_version()) return false;
  members_version_ = relay.members_version();
  const std::vector<Member> members = relay.Members(now());
  std::size_t news = 0;
  for (const Member& member : members) {
    if (change_) change_->asked.insert(member.id);
    if (!member.intro) continue;
    const NodeReport intro = NodeReport::From(member.intro);
    news += intro.version > intros_[intro.node];
    intros_[intro.node] = std::max(intros_[intro.node], intro.version);
  }
  if (news > 0) debouncer_.Add(news, now());
  if (change_) change_->round->Hear(members);
  return true;
}

Map Candidate::Repaired(const Policy& policy) const {
  const Map& base = *custody_.base();
  Map next = base;
  next.mode = Mode::kRoute;
  next.fabric = cluster_.switches.fabric();
  next.policy = policy;
  next.routing = base.fabric.nodes().empty() ? RouteFabric(next.fabric) : Repair(base, next);
  return next;
}

bool Candidate::Begin() {
  if (!is_loaded_ || change_ || now() < retry_at_) return false;
  const bool sees_fault = SeesFault();
  const bool must_adopt = custody_.is_provisional() && !cluster_.stage.Has(Plant::kNeverAdopt);
  // A commit that timed out may land at any time, and only another one settles which is the latest.
  const bool is_in_doubt = has_failed_ && !cluster_.stage.Has(Plant::kShrugOffTimeout);
  if (!sees_fault && !must_adopt && !is_in_doubt && !wish_ && now() < debouncer_.due())
    return false;
  const Map& base = *custody_.base();
  const bool is_wished = wish_ && !sees_fault;
  Policy policy = custody_.committed()->policy;
  if (is_wished && policy.drained_links.erase(Switches::Cable(*wish_)) == 0) {
    policy.drained_links = {Switches::Cable(*wish_)};
  }
  Map next = Repaired(policy);
  if (is_wished) next.routing = GoHome(next, Reorder::kIfNeeded);
  next.epoch = Epoch{Raw(base.epoch) + 1};
  const bool is_repair =
      next.routing.routes != base.routing.routes && !MovesWorkingRoute(base, next);
  const MapPtr map = std::make_shared<const Map>(std::move(next));
  const Digest digest = Print(map);
  const ShortDigest last = base.epoch == Epoch{} ? ShortDigest{} : TagOf(digest_);
  change_.emplace(Change{.entry = {map, intros_},
                         .offer = {std::make_shared<const Proposal>(Proposal{map->epoch, digest}),
                                   last, PatchFor(last, digest)},
                         .is_repair = is_repair,
                         .is_wished = is_wished});
  Propose(/*has_probed=*/false);
  return true;
}

void Candidate::Propose(bool has_probed) {
  const Proposal& proposal = *change_->offer.proposal;
  change_->round.emplace(TagOf(proposal.digest), now(), has_probed);
  change_->started_at = now();
  change_->asked.clear();
  members_version_.reset();
  daemon_.relay().Propose(change_->offer, now());
  if (cluster_.stage.Has(Plant::kActivateOnProposal)) Announce(proposal.epoch, proposal.digest);
}

bool Candidate::Judge() {
  if (!change_) return false;
  if (!change_->is_repair && change_->entry.map->fabric != cluster_.switches.fabric()) {
    change_.reset();
    return true;
  }
  const Round::Result result = change_->round->Judge(
      now(), [&] { return change_->is_repair || cluster_.stage.Has(Plant::kNoMajority); });
  if (result == Round::Result::kOpen) return false;
  cluster_.rounds.push_back({result, now() - change_->started_at});
  if (result == Round::Result::kObjected) {
    Propose(/*has_probed=*/true);
  } else if (result == Round::Result::kFailed) {
    change_.reset();
  } else {
    const auto& staged_by = cluster_.edition(TagOf(change_->offer.proposal->digest)).staged_by;
    const std::size_t staged =
        std::ranges::count_if(change_->asked, [&](MemberId id) { return staged_by.contains(id); });
    change_->entry.had_majority = 2 * staged > change_->asked.size();
    change_->round.reset();
    cluster_.etcd.Commit(daemon_.index(), term_, change_->entry,
                         [weak = weak_from_this()](const absl::Status& outcome) {
                           const std::shared_ptr<Candidate> self = weak.lock();
                           if (!self) return;
                           self->change_->outcome = outcome;
                           self->daemon_.Wake();
                         });
  }
  return true;
}

bool Candidate::Finish() {
  if (!change_->outcome) return false;
  const Change change = *std::move(change_);
  change_.reset();
  if (change.is_wished) wish_.reset();
  has_failed_ = !change.outcome->ok();
  if (has_failed_) {
    is_loaded_ = !absl::IsAborted(*change.outcome);
    retry_at_ = now() + kRetry;
    return true;
  }
  if (change.entry.intros == intros_) debouncer_.Clear();
  // What came during the round is gathered anew.
  if (debouncer_.due() <= now()) {
    debouncer_.Clear();
    debouncer_.Add(0, now());
  }
  custody_.Commit(change.entry.map);
  Install(change.entry.map);
  digest_ = change.offer.proposal->digest;
  Announce(change.entry.map->epoch, digest_);
  return true;
}

bool Candidate::RepairAlone() {
  if ((is_loaded_ && !has_failed_) || !custody_.MayActAlone(now()) || now() < alone_again_at_ ||
      !SeesFault()) {
    return false;
  }
  Map next = Repaired(custody_.base()->policy);
  if (cluster_.stage.Has(Plant::kGoHomeAlone)) {
    next.routing = GoHome(next, Reorder::kIfNeeded);
  } else if (MovesWorkingRoute(*custody_.base(), next)) {
    alone_again_at_ = now() + kRetry;
    return true;
  }
  change_.reset();  // It was made from another base.
  custody_.ActAlone(std::move(next));
  Install(custody_.base());
  return true;
}

bool Candidate::Heartbeat() {
  if (now() < beat_at_) return false;
  Announce(custody_.committed()->epoch, digest_);
  return true;
}

void Candidate::Install(MapPtr map) {
  if (custody_.is_beside_master() && master_run_ == cluster_.switches.master().run) {
    cluster_.switches.Install(std::move(map), daemon_.index());
  }
}

Digest Candidate::Print(MapPtr map) {
  const Digest digest = cluster_.AddEdition(std::move(map));
  prints_.insert(TagOf(digest));
  return digest;
}

void Candidate::Announce(Epoch epoch, const Digest& digest) {
  beat_at_ = now() + tree::kBeat;
  daemon_.relay().Announce(std::make_shared<const CommitNotice>(
                               CommitNotice{.record = {.epoch = epoch}, .digest = digest}),
                           now());
}

}  // namespace mapperd::test
