// The part of CommitMachine that loads the store's latest map, and that brings a store which is
// behind the nodes up to their epoch.

#include "core/commit/commit_machine.h"

namespace mapperd::commit {
namespace {

// A store that was restored may have given one epoch number to two maps. Their times differ.
bool IsSameCommit(const Map& a, const Map& b) {
  return a.epoch == b.epoch && a.changed_at == b.changed_at;
}

}  // namespace

bool CommitMachine::HasLoaded() const {
  return state_ != State::kFollower && state_ != State::kLoadPending && state_ != State::kLoading &&
         state_ != State::kSkippingEpochs;
}

// A restored store may have made another map of the very epoch that nodes have seen.
bool CommitMachine::IsBelowMinEpoch(const Map& map) const {
  if (map.epoch != min_epoch_.epoch) return map.epoch < min_epoch_.epoch;
  return !IsEmpty(map) && map.changed_at != min_epoch_.changed_at;
}

// The load starts at a Tick, so that the caller can first deliver the other events that it has.
void CommitMachine::ScheduleLoad(Instant at) {
  Enter(State::kLoadPending, at);
  is_in_sync_ = false;
  needs_provisional_draft_ = true;
}

// A draft follows each load at once. Without a delay, a store that can read but cannot write would
// cause one round after another.
void CommitMachine::ReloadAfterWrite() {
  ScheduleLoad(now_.steady + reload_delay_);
  reload_delay_ = std::clamp<Instant::duration>(2 * reload_delay_, kRetryDelay, kMaxRetryDelay);
}

void CommitMachine::On(Loaded event) {
  if (call_ != event.call) return;
  FinishLoad(std::move(event.latest));
}

void CommitMachine::FinishLoad(MapPtr latest) {
  const MapPtr own = maps_.committed();
  if (own->epoch > min_epoch_.epoch) min_epoch_ = {own->epoch, own->changed_at};
  if (IsEmpty(*latest) ? !IsEmpty(*own) : IsBelowMinEpoch(*latest)) {
    // If this node has the later map, the store continues from that map, so that no drain is lost.
    return SkipEpochs(latest, !IsEmpty(*own) && own->epoch > latest->epoch ? *own : *latest);
  }
  ShowStoreError(absl::OkStatus());
  if (IsEmpty(*latest)) {
    latest = std::make_shared<const Map>(Map{.epoch = min_epoch_.epoch});
  } else if (IsSameCommit(*latest, *own)) {
    latest = own;
  }

  Enter(State::kIdle);
  draft_at_ = now_.steady;
  needs_provisional_draft_ = false;
  if (maps_.snapshot()) maps_.snapshot()->is_foreign.reset();
  const MapPtr base_before = maps_.base();
  if (unresolved_ && latest != own && IsSameCommit(*latest, *unresolved_->map)) {
    unresolved_->is_stale = true;  // A follower may not even have watched the fabric.
    Accept(*std::exchange(unresolved_, std::nullopt));
  } else {
    maps_.Rebase(latest);
    if (IsEmpty(*own)) maps_.RecallCommitted(now_.wall);
    if (!is_store_shared_) maps_.ForgetInherited();
    if (!IsEmpty(*latest)) {
      Emit(EpochCommitted{latest->epoch});
      // A standalone daemon asks the plug-in before it calls a map installed. In a cluster that
      // would unsettle every node at each change of coordinator.
      if (!maps_.installer_has_base()) {
        Emit(Publish{.map = latest, .is_installed = maps_.IsInherited()});
      } else if (is_store_shared_ && !maps_.is_provisional()) {
        Emit(maps_.InstallBase());
      }
    }
  }
  if (!maps_.is_provisional() && maps_.base() != base_before) Emit(BaseReplaced{});
}

// One commit passes the minimum epoch, however far ahead that is. It needs no round, since
// `contents` has been agreed before.
void CommitMachine::SkipEpochs(const MapPtr& latest, const Map& contents) {
  const auto next = std::make_shared<Map>(contents);
  next->epoch = Epoch{Raw(min_epoch_.epoch) + 1};
  next->changed_at = now_.wall;
  skipping_to_ = next;
  StartWrite(CallStore(State::kSkippingEpochs), latest, next,
             {.epoch = next->epoch,
              .at = next->changed_at,
              .cause = "the store was behind the epoch that nodes have seen"});
}

}  // namespace mapperd::commit
