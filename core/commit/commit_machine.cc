#include "core/commit/commit_machine.h"

#include "absl/strings/str_join.h"
#include "core/commit/safe_multicast.h"
#include "core/util/check.h"
#include "fmt/core.h"

namespace mapperd::commit {
namespace {

using enum State;
using Result = ChangeEnded::Result;
using tree::kNoTime;

// Whether a link between two switches is Active in `after`, and was not in `before`.
bool HasActivatedSwitchLink(const Fabric& before, const Fabric& after) {
  for (const Guid node : after.switches()) {
    const Node* earlier = before.Find(node);
    const std::vector<Port>& ports = after.Find(node)->ports;
    if (earlier == nullptr || earlier->ports.size() != ports.size()) continue;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      const Port& port = ports[number];
      if (port.state == earlier->ports[number].state || port.state != PortState::kActive) continue;
      if (port.peer && after.RowOf(port.peer->node)) return true;
    }
  }
  return false;
}

absl::Status StoreTimeout() {
  return absl::UnavailableError(
      "the store has taken over a second to answer, so changes are refused and broken routes are "
      "repaired without a commit: check the disk of state_dir, or etcd");
}

}  // namespace

std::vector<Effect> CommitMachine::Step(Event event, Now now) {
  MAPPERD_CHECK((state_ == kAgreeing) == std::holds_alternative<RoundEnded>(event));
  if (is_awaiting_store()) store_wait_ += now.steady - now_.steady;
  now_ = now;
  const Epoch epoch_before = maps_.committed()->epoch;
  std::visit([this](auto& alternative) { this->On(std::move(alternative)); }, event);
  if (state_ == kIdle && IsBelowMinEpoch(*maps_.committed())) ScheduleLoad(now.steady);

  MAPPERD_CHECK(maps_.committed()->epoch >= epoch_before);
  MAPPERD_CHECK(!maps_.is_provisional() || maps_.has_local_master());
  MAPPERD_CHECK(proposal_.has_value() ==
                (state_ == kAgreeing || state_ == kCommitting || state_ == kInDoubt));
  MAPPERD_CHECK(!proposal_ || proposal_->previous == maps_.committed());
  return std::exchange(effects_, {});
}

Instant CommitMachine::draft_due() const {
  if (state_ != kIdle) return kNoTime;
  return is_in_sync_ ? std::min(draft_at_, debouncer_.due()) : draft_at_;
}

Instant CommitMachine::provisional_draft_due() const {
  return needs_provisional_draft_ && state_ != kAgreeing && !is_awaiting_store() ? MayRepairFrom()
                                                                                 : kNoTime;
}

bool CommitMachine::is_awaiting_store() const {
  return call_ && state_ != kInDoubt && timer_ != kNoTime;
}

void CommitMachine::Enter(State state, Instant timer) {
  state_ = state;
  timer_ = timer;
  call_.reset();
}

// Starts a call other than a commit. A repair does not wait for a store that has just failed.
CallId CommitMachine::CallStore(State state) {
  Enter(state, is_store_failing_ ? kNoTime : StoreDeadline());
  return call_.emplace(CallId{++calls_});
}

// The calls that lead up to one install share kStoreTimeout.
Instant CommitMachine::StoreDeadline() const {
  return std::max(now_.steady, now_.steady + kStoreTimeout - store_wait_);
}

// A new store expects a previous map of epoch 0, whatever its own first epoch is.
void CommitMachine::StartWrite(CallId call, MapPtr previous, MapPtr next, EpochRecord record) {
  if (IsEmpty(*previous)) previous = std::make_shared<const Map>();
  Emit(WriteMap{call, std::move(previous), std::move(next), std::move(record)});
}

void CommitMachine::ShowStoreError(const absl::Status& error) {
  is_store_failing_ = !error.ok();
  if (is_store_failing_) store_wait_ = {};  // The repair that was waiting goes ahead now.
  Emit(ShowProblem{ProblemKind::kStoreFailed, error});
}

void CommitMachine::On(Tick) {
  if (now_.steady < timer_) return;
  timer_ = kNoTime;
  if (state_ == kLoadPending) {
    LoadLatest load{CallStore(kLoading), {maps_.committed()}};
    if (unresolved_) load.known.push_back(unresolved_->map);
    Emit(std::move(load));
  } else if (state_ == kCommitting) {
    OnCommitTimeout();
  } else if (state_ == kInDoubt) {
    Fail(*proposal_, Result::kInDoubt, StoreTimeout());  // The admin has waited long enough.
  } else {
    ShowStoreError(StoreTimeout());  // The call goes on, but repairs no longer wait for it.
  }
}

// This candidate's role.

void CommitMachine::On(Elected) {
  if (proposal_) LeaveInDoubt(absl::UnavailableError("the lease was lost during the commit"));
  ScheduleLoad(now_.steady);
}

void CommitMachine::On(Deposed) {
  if (proposal_) LeaveInDoubt(absl::UnavailableError("the lease was lost during the commit"));
  Enter(kFollower);
  store_wait_ = {};
  is_in_sync_ = false;
  needs_provisional_draft_ = true;
  ShowStoreError(absl::OkStatus());
  Emit(ShowProblem{ProblemKind::kNoMajority});
  Emit(ShowProblem{ProblemKind::kRepairBlocked});
  if (!maps_.has_local_master()) Emit(StopInstalling{maps_.committed()});
}

void CommitMachine::On(LocalMasterChanged event) {
  if (!maps_.has_local_master()) local_master_since_ = now_.steady;
  maps_.SetLocalMaster(event.is_present);
  if (!event.is_present && state_ == kFollower) Emit(StopInstalling{maps_.committed()});
  On(RedraftNeeded{});
}

void CommitMachine::On(MapFollowed event) {
  if (!CanFollow() || !maps_.Follow(event.map, event.is_installed)) return;
  Emit(StopInstalling{std::move(event.map)});
  Emit(BaseReplaced{});
  On(RedraftNeeded{});
}

void CommitMachine::On(EpochSeen event) {
  if (event.epoch >= min_epoch_.epoch) min_epoch_ = event;
}

// The fabric.

void CommitMachine::On(LftsRead event) {
  const bool differed = maps_.snapshot() && maps_.snapshot()->differs_from_base;
  maps_.snapshot() = PendingSnapshot{
      .id = event.snapshot, .routes = std::move(event.routes), .differs_from_base = differed};
  if (state_ == kReadingHistory) Enter(kIdle);  // The answer would be about the last snapshot.
  On(RedraftNeeded{});
}

void CommitMachine::On(DriftFound) {
  if (maps_.ForgetInherited()) Emit(maps_.InstallBase());
}

void CommitMachine::On(FabricChanged event) {
  if (proposal_) proposal_->is_stale = true;
  debouncer_.Add(1, now_.steady);
  // An objection that the probe confirms goes into the very next proposal.
  if (event.confirms_objection) debouncer_.Clear();
  On(RedraftNeeded{});
}

void CommitMachine::On(HostsReported event) { debouncer_.Add(event.count, now_.steady); }

void CommitMachine::On(RedraftNeeded) {
  draft_at_ = now_.steady;
  needs_provisional_draft_ |= state_ != kIdle;
}

// Reading the history.

void CommitMachine::On(HistoryNeeded event) {
  MAPPERD_CHECK(state_ == kIdle && maps_.snapshot());
  is_in_sync_ = false;
  draft_at_ = kNoTime;
  needs_provisional_draft_ = true;
  Emit(ReadHistory{CallStore(kReadingHistory), maps_.snapshot()->routes, std::move(event.draft)});
}

void CommitMachine::On(HistoryRead event) {
  if (call_ != event.call) return;
  Enter(kIdle);
  ShowStoreError(absl::OkStatus());
  if (maps_.snapshot()) maps_.snapshot()->is_foreign = event.is_foreign;
  draft_at_ = now_.steady;
  needs_provisional_draft_ = false;
}

// Committing.

void CommitMachine::On(FabricDrafted event) {
  MAPPERD_CHECK(state_ == kIdle);
  draft_at_ = now_.steady + kRedraftInterval;
  needs_provisional_draft_ = false;
  if (Defer(event)) return;
  Propose(Proposal::Origin::kFabric, event.map, std::move(event.record));
  if (state_ != kAgreeing) debouncer_.Clear();
}

void CommitMachine::On(ChangeProposed event) {
  MAPPERD_CHECK(is_in_sync());
  Propose(Proposal::Origin::kChange, event.map, std::move(event.record));
}

// Returns true if the draft changes no route, and should wait to share an epoch with later changes.
bool CommitMachine::Defer(const FabricDrafted& draft) {
  const Map& base = *maps_.base();
  if (!is_in_sync_ || !maps_.is_settled() || debouncer_.due() == kNoTime ||
      draft.map->holds != base.holds || draft.map->routing != base.routing) {
    return false;
  }
  // Routes may go home while a draft waits, and their waves protect only the routes that are
  // Active.
  if (HasActivatedSwitchLink(base.fabric, draft.map->fabric)) return false;
  return now_.steady < debouncer_.due() || (draft.awaits_sweep && debouncer_.Postpone(now_.steady));
}

void CommitMachine::Propose(Proposal::Origin origin, const std::shared_ptr<Map>& draft,
                            EpochRecord record) {
  const MapPtr previous = maps_.committed();
  draft->epoch = previous->epoch;
  draft->changed_at = previous->changed_at;
  // The routes are compared first, since that is quick and settles the question after a fault.
  const bool differs = draft->routing.routes != previous->routing.routes || *draft != *previous;
  const bool must_void = unresolved_ && previous->epoch < unresolved_->map->epoch;
  Proposal proposal{.origin = origin,
                    .previous = previous,
                    .map = previous,
                    .snapshot = maps_.snapshot() ? maps_.snapshot()->id : 0};
  if (!differs && !must_void) {
    ShowStoreError(absl::OkStatus());
    Emit(ShowProblem{ProblemKind::kNoMajority});
    if (maps_.is_settled() && !has_failed_) {
      is_in_sync_ = true;
      retry_delay_ = kRetryDelay;
      reload_delay_ = store_wait_ = {};
      if (origin == Proposal::Origin::kChange) Emit(ChangeEnded{.epoch = previous->epoch});
      return;
    }
  }
  has_failed_ = true;  // Until Accept.
  proposal.report = CheckMap(verifier_, *draft);
  if (const absl::Status safe = CheckSafe(*draft, proposal.report); !safe.ok()) {
    return Fail(proposal, Result::kFailed, safe);
  }
  if (!differs && !must_void) return Accept(std::move(proposal));

  draft->epoch = record.epoch = Epoch{Raw(previous->epoch) + 1};
  draft->changed_at = record.at = now_.wall;
  if (record.cause.empty()) {
    record.cause = differs ? "settings changed" : "a commit that timed out is void";
  }
  if (maps_.is_provisional()) record.cause = "provisional routes adopted: " + record.cause;
  proposal.map = draft;
  proposal_ = std::move(proposal);
  Enter(kAgreeing);
  Emit(RunRound{previous, draft, std::move(record), has_probed_});
}

// Shows a problem, and returns it, if the map's routes must not be installed.
absl::Status CommitMachine::CheckSafe(const Map& map, const Report& report) {
  const bool is_inherited = map.routing.fit == Routing::Fit::kInherited;
  // Release 0.1 stored kAcyclic routes with no regard to multicast. If they have no safe tree,
  // they stay until a repair or a rebalance replaces them, and ProblemsOfRoutes() shows that.
  const bool has_bad_trees =
      map.routing.fit == Routing::Fit::kUpDown && report.multicast && !report.multicast->Safe();
  if (map.mode == Mode::kObserve ||
      (is_inherited ? report.looping_destinations == 0 : report.Safe() && !has_bad_trees)) {
    return absl::OkStatus();
  }
  absl::Status error = absl::InternalError(fmt::format(
      "the next routes failed verification and are not installed: {}. The switches keep epoch "
      "{}. Please report this with the output of `mapctl save` and of ibnetdiscover",
      absl::StrJoin(Describe(map.fabric, report), "; "), Raw(maps_.committed()->epoch)));
  Emit(ShowProblem{ProblemKind::kVerificationFailed, error});
  return error;
}

bool CommitMachine::IsRepair() const {
  MAPPERD_CHECK(state_ == kAgreeing);
  const Map& next = *proposal_->map;
  return (maps_.snapshot() || next.routing.routes != maps_.committed()->routing.routes) &&
         !maps_.MovesWorkingRoutes(next);
}

void CommitMachine::On(RoundEnded event) {
  EpochRecord& record = event.record;
  // The history keeps an objection that a probe has confirmed, though the next round has none.
  if (event.result != Round::Result::kAgreed && !record.objections.empty()) {
    objections_ = record.objections;
  }
  if (record.objections.empty()) record.objections = objections_;
  has_probed_ |= event.disputes_ports;

  const bool is_from_fabric = proposal_->origin == Proposal::Origin::kFabric;
  if (event.result == Round::Result::kOpen || event.result == Round::Result::kObjected) {
    TakeProposal();
    if (is_from_fabric) return On(RedraftNeeded{});
    return Emit(ChangeEnded{.result = Result::kInterrupted});
  }
  if (is_from_fabric) debouncer_.Clear();
  if (event.result == Round::Result::kFailed) {
    const absl::Status error = absl::UnavailableError(fmt::format(
        "only {} of {} nodes acknowledged the next map, and all but a repair needs a majority: see "
        "`mapctl nodes`",
        record.acknowledged, record.asked));
    Emit(ShowProblem{ProblemKind::kNoMajority, error});
    Proposal proposal = TakeProposal();
    return Fail(proposal, Result::kFailed, error);
  }
  proposal_->record = record;
  Enter(kCommitting, StoreDeadline());
  StartWrite(call_.emplace(CallId{++calls_}), proposal_->previous, proposal_->map,
             std::move(record));
  Emit(ShowProblem{ProblemKind::kNoMajority});
}

void CommitMachine::OnCommitTimeout() {
  const bool is_from_fabric = proposal_->origin == Proposal::Origin::kFabric;
  state_ = kInDoubt;
  timer_ = is_from_fabric ? kNoTime : now_.steady + kDoubtTimeout;
  needs_provisional_draft_ = true;
  // A proposal that is a repair goes to the switches as it is. That saves routing again, and if the
  // write then succeeds, the switches already hold the committed map.
  const Map& map = *proposal_->map;
  if (is_from_fabric && map.mode == Mode::kRoute && maps_.has_local_master() &&
      proposal_->snapshot == (maps_.snapshot() ? maps_.snapshot()->id : 0) && NeedsRepair(map) &&
      !maps_.MovesWorkingRoutes(map)) {
    InstallProvisional(map, proposal_->record.cause);
  }
  ShowStoreError(StoreTimeout());
}

void CommitMachine::On(Written event) {
  if (call_ != event.call) return;
  if (state_ == kSkippingEpochs) return On(Loaded{event.call, std::move(skipping_to_)});
  if (state_ == kInDoubt) draft_at_ = now_.steady;
  proposal_->is_stale &= state_ == kInDoubt;  // A commit that is on time is always installed.
  needs_provisional_draft_ = false;
  proposal_->record = std::move(event.record);
  Accept(TakeProposal());
  ShowStoreError(absl::OkStatus());
}

void CommitMachine::On(const StoreFailed& event) {
  if (call_ != event.call) return;
  ShowStoreError(event.error);
  if (state_ == kLoading || state_ == kSkippingEpochs) {
    Enter(kLoadPending, now_.steady + kRetryDelay);
  } else if (state_ == kReadingHistory) {
    // Without the history, this daemon's own half-installed routes could be taken for foreign ones.
    Enter(kIdle);
    RetryLater();
  } else if (event.kind == StoreFailed::Kind::kUnknown) {
    LeaveInDoubt(event.error);
    ReloadAfterWrite();
  } else {
    Proposal proposal = TakeProposal();
    const bool is_conflict = event.kind == StoreFailed::Kind::kConflict;
    Fail(proposal, Result::kFailed,
         is_conflict ? absl::UnavailableError(event.error.message()) : event.error);
    if (is_conflict) ReloadAfterWrite();
  }
}

// Takes in a map that the store holds: a new epoch, or the committed map verified again.
void CommitMachine::Accept(Proposal proposal) {
  const MapPtr& map = proposal.map;
  const bool is_new = map != proposal.previous;
  has_failed_ = false;
  if (is_new) {
    has_probed_ = false;
    objections_.clear();
    unresolved_.reset();
    Emit(EpochCommitted{map->epoch});
  }
  const bool awaits_draft = proposal.is_stale && !proposal.is_overtaken;
  if (proposal.is_overtaken) {
    maps_.Rebase(map);
  } else if (awaits_draft) {
    maps_.CommitUninstalled(map);
  } else {
    maps_.Commit(map);
  }
  if ((proposal.is_overtaken || awaits_draft) && proposal.origin == Proposal::Origin::kChange) {
    maps_.KeepCommittedHomes();
  }
  const std::optional<Proposal> late = std::exchange(uninstalled_, std::nullopt);
  if (awaits_draft) uninstalled_ = proposal;
  is_in_sync_ = !maps_.is_provisional() && !awaits_draft;
  retry_delay_ = kRetryDelay;
  reload_delay_ = {};
  if (!is_in_sync_) {
    // Installing the map now could undo a repair, or move working routes onto a dead cable. The
    // draft that is due adopts the provisional routes, or repairs the routes of this map.
    Emit(Publish{.map = map, .previous = proposal.previous, .record = proposal.record});
  } else {
    store_wait_ = {};
    maps_.MarkReconciled(proposal.snapshot);
    Install install = maps_.InstallBase();
    const Proposal& committed_by = late && late->map == map ? *late : proposal;
    if (committed_by.previous != map) install.previous = committed_by.previous;
    install.record = committed_by.record;
    Emit(std::move(install));
    Emit(MapAccepted{map, std::move(proposal.report)});
  }
  if (is_new) Emit(LogLine{fmt::format("epoch {}: {}", Raw(map->epoch), proposal.record.cause)});
  if (proposal.origin == Proposal::Origin::kChange && !proposal.is_answered) {
    Emit(ChangeEnded{maps_.is_provisional() ? Result::kCommittedLate : Result::kCommitted,
                     map->epoch});
  }
}

void CommitMachine::Fail(Proposal& proposal, Result result, const absl::Status& error) {
  if (proposal.origin == Proposal::Origin::kFabric) return RetryLater();
  if (!std::exchange(proposal.is_answered, true)) {
    Emit(ChangeEnded{.result = result, .error = error});
  }
}

// Gives up the call that writes the proposal, although the write may still take effect.
void CommitMachine::LeaveInDoubt(const absl::Status& error) {
  unresolved_ = TakeProposal();
  Fail(*unresolved_, Result::kInDoubt, error);
}

// The fabric's changes could not be committed, so broken routes are repaired provisionally.
void CommitMachine::RetryLater() {
  is_in_sync_ = false;
  needs_provisional_draft_ = true;
  draft_at_ = std::min(draft_at_, now_.steady + retry_delay_);
  retry_delay_ = std::min<Instant::duration>(2 * retry_delay_, kMaxRetryDelay);
}

CommitMachine::Proposal CommitMachine::TakeProposal() {
  MAPPERD_CHECK(proposal_.has_value());
  Enter(kIdle);
  return *std::exchange(proposal_, std::nullopt);
}

}  // namespace mapperd::commit
