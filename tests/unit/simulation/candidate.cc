#include "tests/unit/simulation/candidate.h"

#include "core/routing/repair.h"
#include "core/routing/router.h"
#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {

Instant Candidate::now() const { return cluster_.stage.now(); }

bool Candidate::Step() {
  if (round_) return HearMembers() || JudgeRound() || SendHeartbeat();
  return FollowMaster() || FollowLease() || FollowNotices() || FollowFabric() || HearMembers() ||
         TakeAnswerOrTick() || DraftForCommit() || DraftProvisional() || ProposeDrain() ||
         SendHeartbeat();
}

Instant Candidate::NextStep() const {
  if (round_) return std::min(round_->round.NextEvaluation(now()), heartbeat_at_);
  return std::min(
      {machine_.next_tick(), DraftDue(), machine_.provisional_draft_due(), heartbeat_at_});
}

void Candidate::Handle(commit::Event event) {
  const Time wall{std::chrono::floor<Time::duration>(now().time_since_epoch())};
  for (const commit::Effect& effect : machine_.Step(std::move(event), {now(), wall})) {
    std::visit([this](const auto& alternative) { this->Run(alternative); }, effect);
  }
}

// Events.

bool Candidate::FollowMaster() {
  const Switches::Master& master = cluster_.switches.master();
  if (std::exchange(master_run_, master.run) == master.run) return false;
  const bool is_local = master.candidate == daemon_.index();
  cluster_.etcd.Claim(daemon_.index(), is_local);
  Handle(commit::LocalMasterChanged{false});
  if (!is_local) return true;
  Handle(commit::LocalMasterChanged{true});
  if (cluster_.stage.Has(Plant::kIgnoreSwitches)) return true;
  snapshot_map_ = cluster_.switches.held();
  Handle(commit::LftsRead{++snapshot_, snapshot_map_ ? snapshot_map_->routing.routes : Routes()});
  return true;
}

bool Candidate::HasLeaseChanged() const {
  const Etcd::View view = cluster_.etcd.view(daemon_.index());
  return view.term != lease_.term || (view.leader >= 0 && view.leader != lease_.leader);
}

bool Candidate::FollowLease() {
  if (!HasLeaseChanged()) return false;
  const Etcd::View last = std::exchange(lease_, cluster_.etcd.view(daemon_.index()));
  if (last.term != 0 || (lease_.term == 0 && last.leader >= 0)) {
    daemon_.tree_node().Follow(now());
    compiled_.clear();
    digests_.clear();
    announced_.reset();
    heartbeat_at_ = tree::kNoTime;
  }
  if (lease_.term != 0) {
    daemon_.tree_node().Lead(now());
    members_version_.reset();
    Handle(commit::Elected{});
  } else if (last.term != 0) {
    Handle(commit::Deposed{});
  }
  return true;
}

bool Candidate::FollowNotices() {
  if (const commit::EpochSeen highest = daemon_.highest(); highest.epoch > seen_epoch_) {
    seen_epoch_ = highest.epoch;
    Handle(highest);
    return true;
  }
  const std::shared_ptr<const CommitNotice>& active = daemon_.tree_node().active();
  if (!active || active->record.epoch <= machine_.maps().committed()->epoch ||
      !machine_.CanFollow()) {
    return false;
  }
  Handle(commit::MapFollowed{cluster_.file_set(ShortDigestOf(active->digest)).map});
  return true;
}

bool Candidate::FollowFabric() {
  if (new_reports_ > 0) {
    Handle(commit::HostsReported{std::exchange(new_reports_, 0)});
    return true;
  }
  if (seen_ == &cluster_.switches.fabric()) return false;
  seen_ = &cluster_.switches.fabric();
  Handle(commit::FabricChanged{});
  return true;
}

bool Candidate::HearMembers() {
  const TreeNode& node = daemon_.tree_node();
  if (lease_.term == 0 || members_version_ == node.members_version()) return false;
  members_version_ = node.members_version();
  report_versions_.resize(cluster_.size());
  const std::vector<Member> members = node.Members(now());
  for (const Member& member : members) {
    if (round_) round_->asked.insert(member.id);
    if (!member.node_report) continue;
    const NodeReport report = NodeReport::From(member.node_report);
    if (report.version <= report_versions_[report.node]) continue;
    report_versions_[report.node] = report.version;
    ++new_reports_;
    if (report.later_epoch.epoch != Epoch{}) answers_.emplace_back(report.later_epoch);
  }
  if (round_) round_->round.Receive(members, now());
  return true;
}

bool Candidate::JudgeRound() {
  const bool is_interrupted = HasLeaseChanged() || master_run_ != cluster_.switches.master().run ||
                              (!round_->is_repair && seen_ != &cluster_.switches.fabric());
  Round::Result result = Round::Result::kOpen;
  if (!is_interrupted) {
    result = round_->round.Evaluate(
        now(), [&] { return round_->is_repair || cluster_.stage.Has(Plant::kNoMajority); });
    if (result == Round::Result::kOpen) return false;
    cluster_.rounds.push_back({result, now() - round_->started_at});
  }
  const OpenRound ended = *std::exchange(round_, std::nullopt);
  const auto& staged_by = cluster_.file_set(ShortDigestOf(ended.digest)).staged_by;
  const std::size_t staged =
      std::ranges::count_if(ended.asked, [&](MemberId id) { return staged_by.contains(id); });
  had_majority_ = 2 * staged > ended.asked.size();
  Handle(commit::RoundEnded{result, ended.request.record, result == Round::Result::kObjected});
  return true;
}

bool Candidate::TakeAnswerOrTick() {
  if (answers_.empty()) {
    if (now() < machine_.next_tick()) return false;
    Handle(commit::Tick{});
    return true;
  }
  commit::Event answer = std::move(answers_.front());
  answers_.pop_front();
  Handle(std::move(answer));
  return true;
}

// Drafts. These always take over the routes of an LFT snapshot, so that no working route moves.

const Map& Candidate::RoutesToRepair(const MapPtr& base) const {
  return machine_.maps().snapshot() && snapshot_map_ ? *snapshot_map_ : *base;
}

std::shared_ptr<Map> Candidate::Repaired(const Map& base, const Policy& policy) const {
  const auto next = std::make_shared<Map>(base);
  next->mode = Mode::kRoute;
  next->fabric = *seen_;
  next->policy = policy;
  next->routing = commit::IsEmpty(base) ? RouteFabric(next->fabric) : Repair(base, *next);
  return next;
}

Instant Candidate::DraftDue() const {
  const bool skips_adoption = cluster_.stage.Has(Plant::kNeverAdopt) &&
                              machine_.maps().is_provisional() &&
                              machine_.maps().base()->fabric == *seen_;
  return skips_adoption ? tree::kNoTime : machine_.draft_due();
}

bool Candidate::DraftForCommit() {
  if (now() < DraftDue()) return false;
  const commit::MapTracker& maps = machine_.maps();
  const Map& base = RoutesToRepair(maps.base());
  const std::shared_ptr<Map> next = Repaired(base, maps.committed()->policy);
  const bool takes_over = base.routing.routes != maps.committed()->routing.routes;
  if (takes_over && maps.snapshot() && !maps.snapshot()->is_foreign) {
    Handle(commit::HistoryNeeded{next});
    return true;
  }
  // A draft that takes over routes always makes a new epoch here. The daemon makes none if that
  // draft equals the committed map. It then finishes a change that a majority agreed to in an
  // earlier epoch, and Switches::Install looks only at the epoch that it is given.
  std::vector<int> reports = cluster_.ReportsIn(*maps.committed());
  for (std::size_t i = 0; i < report_versions_.size(); ++i) {
    reports[i] = std::max(reports[i], report_versions_[i]);
  }
  const bool is_new = takes_over || reports != cluster_.ReportsIn(*maps.committed());
  next->cluster = is_new ? cluster_.AddReports(reports) : maps.committed()->cluster;
  Handle(commit::FabricDrafted{next});
  return true;
}

bool Candidate::DraftProvisional() {
  if (now() < machine_.provisional_draft_due()) return false;
  const Map& base = RoutesToRepair(machine_.maps().repair_base());
  Handle(commit::ProvisionalDrafted{Repaired(base, base.policy)});
  return true;
}

bool Candidate::ProposeDrain() {
  if (!requested_drain_ || !machine_.is_in_sync()) return false;
  proposed_drain_ = *std::exchange(requested_drain_, std::nullopt);
  Policy policy = machine_.maps().committed()->policy;
  const PortId cable = Switches::Cable(proposed_drain_);
  if (policy.drained_links.erase(cable) == 0) policy.drained_links = {cable};
  const std::shared_ptr<Map> next = Repaired(RoutesToRepair(machine_.maps().base()), policy);
  next->routing = RestoreHomeRoutes(*next, Reorder::kIfNeeded);
  Handle(commit::ChangeProposed{next});
  return true;
}

// Effects.

Etcd::Done Candidate::AnswerWith(commit::CallId call, std::function<commit::Event()> success) {
  return [weak = weak_from_this(), call, success = std::move(success)](Etcd::Failure failure) {
    const std::shared_ptr<Candidate> self = weak.lock();
    if (!self) return;  // The daemon has crashed.
    using Kind = commit::StoreFailed::Kind;
    if (failure == Kind::kUnknown && self->cluster_.stage.Has(Plant::kIgnoreTimeout)) {
      failure = Kind::kRefused;
    }
    self->answers_.push_back(
        failure ? commit::StoreFailed{call, *failure, absl::UnknownError("the store failed")}
                : success());
    self->daemon_.Wake();
  };
}

void Candidate::Run(const commit::LoadLatest& effect) {
  cluster_.etcd.Read(daemon_.index(), AnswerWith(effect.call, [this, call = effect.call] {
                       return commit::Loaded{call, cluster_.etcd.latest().map};
                     }));
}

void Candidate::Run(const commit::ReadHistory& effect) {
  cluster_.etcd.Read(daemon_.index(), AnswerWith(effect.call, [call = effect.call] {
                       return commit::HistoryRead{call, /*is_foreign=*/true};
                     }));
}

void Candidate::Run(const commit::WriteMap& effect) {
  cluster_.etcd.Commit(
      daemon_.index(), lease_.term, effect.previous,
      {effect.next, std::exchange(had_majority_, false)},
      AnswerWith(effect.call, [effect] { return commit::Written{effect.call, effect.record}; }));
}

void Candidate::Run(const commit::RunRound& effect) {
  const ShortDigest last = announced_ ? ShortDigestOf(Compile(announced_)) : ShortDigest{};
  const Digest digest = Compile(effect.next);
  round_.emplace(OpenRound{.request = effect,
                           .digest = digest,
                           .round = Round(ShortDigestOf(digest), now(), effect.has_probed),
                           .started_at = now(),
                           .is_repair = machine_.IsRepair()});
  members_version_.reset();
  daemon_.tree_node().Propose(
      {std::make_shared<const Proposal>(Proposal{effect.next->epoch, digest}), last,
       PatchFor(last, digest)},
      now());
  if (cluster_.stage.Has(Plant::kActivateOnProposal)) Announce(effect.next);
}

void Candidate::Run(const commit::Install& effect) {
  const Switches::Master& master = cluster_.switches.master();
  MapPtr map = effect.map;
  if (effect.is_provisional && cluster_.stage.Has(Plant::kProvisionalGoesHome)) {
    const auto home = std::make_shared<Map>(*map);
    home->routing = RestoreHomeRoutes(*map, Reorder::kIfNeeded);
    map = home;
  }
  // Like the real installer, this writes nothing before the LFT snapshot has been reconciled.
  if (master.candidate == daemon_.index() && master.run == master_run_ &&
      effect.snapshot == snapshot_) {
    cluster_.switches.Install(map, daemon_.index());
  }
  if (!effect.is_provisional) Announce(map);
}

void Candidate::Run(const commit::ChangeEnded& effect) {
  if (effect.result == commit::ChangeEnded::Result::kInterrupted && !requested_drain_) {
    requested_drain_ = proposed_drain_;
  }
}

// A new coordinator goes on with the map file set that the nodes hold, if its own copy is sound.
Digest Candidate::Compile(const MapPtr& map) {
  const auto [entry, is_new] = digests_.try_emplace(map);
  if (!is_new) return entry->second;
  const std::shared_ptr<const CommitNotice> active = daemon_.tree_node().active();
  const bool is_active = active && cluster_.file_set(ShortDigestOf(active->digest)).map == map &&
                         daemon_.FullPatch(ShortDigestOf(active->digest)).ok();
  entry->second = is_active ? active->digest : cluster_.AddFileSet(map);
  compiled_.insert(ShortDigestOf(entry->second));
  return entry->second;
}

void Candidate::Announce(const MapPtr& map) {
  if (lease_.term == 0) return;
  announced_ = map;
  heartbeat_at_ = now() + tree::kHeartbeatInterval;
  const CommitNotice notice{.record = {.epoch = map->epoch, .at = map->changed_at},
                            .digest = Compile(map)};
  daemon_.tree_node().Announce(std::make_shared<const CommitNotice>(notice), now());
}

bool Candidate::SendHeartbeat() {
  if (now() < heartbeat_at_) return false;
  Announce(announced_);
  return true;
}

}  // namespace mapperd::test
