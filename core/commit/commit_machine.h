// The commit protocol of one candidate, as a pure state machine: events and the time go in, and
// effects come out. The daemon runs the effects in mapperd/coordinator/committer.cc, and the seeded
// simulation runs them in tests/unit/simulation/candidate.cc.
//
// A new epoch goes through kIdle -> kAgreeing -> kCommitting -> kIdle, and is then installed.
//
// WHEN A COMMIT TIMES OUT (see OnCommitTimeout). A draft waits for the store for at most
// kStoreTimeout in total. A write that has no answer by then is "in doubt": it may still take
// effect. The machine shows a problem, refuses changes, and repairs broken routes provisionally. It
// starts no other write until the store answers, with Written or with a kind of StoreFailed:
//
//   Written    The epoch is committed after all. Normally it is then installed. In two cases it is
//              only published:
//                - Different routes were installed provisionally meanwhile. Those stay in the
//                  switches, and the next commit adopts them.
//                - The fabric has changed meanwhile, so the epoch may use a dead cable. The next
//                  draft repairs the epoch's routes and installs them.
//   kRefused   Nothing was written. A change of the fabric is drafted again after a growing delay.
//              An admin's change fails.
//   kConflict  Nothing was written. The machine loads the latest map again.
//   kUnknown   The machine loads the latest map again. If that is the map in doubt, the epoch is
//              only published, and the next draft installs routes. Otherwise the machine commits
//              another map with that epoch's number, even if nothing has changed. The write in
//              doubt can then no longer take effect.
//
// The first load after kConflict or kUnknown starts at once. While writes keep failing, later loads
// wait for a growing delay.
//
// Provisional routes are installed only on the master SM's node. They are verified like any routes,
// never move a working route, and have no epoch, so jobs keep the last committed map.
#pragma once

#include <optional>
#include <vector>

#include "core/commit/commit_events.h"
#include "core/commit/debouncer.h"
#include "core/commit/map_tracker.h"
#include "core/verify/verifier.h"

namespace mapperd::commit {

enum class State {
  kFollower,        // Another candidate leads, or none does.
  kLoadPending,     // This candidate leads, and will ask the store for the latest map.
  kLoading,         // The store is reading the latest map.
  kSkippingEpochs,  // The store was behind the nodes, and is writing a map with a later epoch.
  kIdle,            // Ready for a draft.
  kReadingHistory,  // The store is searching its history for the routes of an LFT snapshot.
  kAgreeing,        // The nodes are holding a round on a proposal.
  kCommitting,      // The store is writing the proposal.
  kInDoubt,         // The store is still writing the proposal, after kStoreTimeout.
};

// The longest that a repair waits for the store. The limit covers loading the latest map, searching
// the history and writing the commit, all together.
inline constexpr std::chrono::seconds kStoreTimeout{1};
// How much longer an admin's change waits for the store once its commit is in doubt. The admin is
// then told that the change may still take effect. This must be well below the timeout of a
// forwarded request, or that answer would never arrive.
inline constexpr std::chrono::seconds kDoubtTimeout{5};
// When this node's SM becomes master, the candidate waits this long to be elected and to load the
// latest map. After that it repairs routes provisionally.
inline constexpr std::chrono::seconds kLeaseGrace{1};
// The delay after a failure. Each retry of a commit is a round that wakes every node, so the delay
// between commits doubles up to kMaxRetryDelay.
inline constexpr std::chrono::seconds kRetryDelay{1};
inline constexpr std::chrono::seconds kMaxRetryDelay{8};
// A new map is drafted this often even if nothing has changed. An absent node is therefore
// forgotten within this time after `forget_after` has passed.
inline constexpr std::chrono::minutes kRedraftInterval{1};

// One thread at a time may use it. A time of tree::kNoTime means "never".
class CommitMachine {
 public:
  // `verifier` only caches earlier work, and must outlive the machine. `is_store_shared` says that
  // other candidates may write to the store.
  CommitMachine(Verifier& verifier, bool is_store_shared)
      : verifier_(verifier), is_store_shared_(is_store_shared) {}

  // Returns the effects of `event`, which the caller runs in order.
  [[nodiscard]] std::vector<Effect> Step(Event event, Now now);

  State state() const { return state_; }
  const MapTracker& maps() const { return maps_; }
  Instant next_tick() const { return timer_; }

  // When the caller must next send FabricDrafted, and when it must next send ProvisionalDrafted.
  Instant draft_due() const;
  Instant provisional_draft_due() const;

  // True while this candidate leads and knows the store's latest map.
  bool HasLoaded() const;
  // True while a call to the store is within its timeout. No draft is due meanwhile.
  bool is_awaiting_store() const;
  // True if the machine is idle and the committed map matches the last draft of the fabric. Only
  // then may the caller send ChangeProposed.
  bool is_in_sync() const { return state_ == State::kIdle && is_in_sync_; }
  // Whether a MapFollowed could be of use. Decoding a map for that event is costly.
  bool CanFollow() const { return !HasLoaded() && maps_.CanFollow(); }
  // Whether the proposal changes routes but moves no working route, and so needs no majority.
  // Needs kAgreeing, and is costly.
  bool IsRepair() const;

 private:
  // A verified map on its way through the round and the store.
  struct Proposal {
    enum class Origin { kFabric, kChange };  // FabricDrafted or ChangeProposed.
    Origin origin = Origin::kFabric;
    MapPtr previous;
    MapPtr map;  // The same as `previous` if no commit is needed.
    EpochRecord record;
    Report report;
    std::uint64_t snapshot = 0;  // The LFT snapshot that `map` was reconciled with, if any.
    bool is_overtaken = false;   // Provisional routes have been installed since it was drafted.
    bool is_stale = false;       // The fabric may have changed since it was drafted.
    bool is_answered = false;    // ChangeEnded has been emitted.
  };

  void On(Elected);
  void On(Deposed);
  void On(LocalMasterChanged event);
  void On(MapFollowed event);
  void On(EpochSeen event);
  void On(Tick);
  void On(LftsRead event);
  void On(DriftFound);
  void On(FabricChanged event);
  void On(HostsReported event);
  void On(RedraftNeeded);
  void On(FabricDrafted event);
  void On(HistoryNeeded event);
  void On(ChangeProposed event);
  void On(const ProvisionalDrafted& event);
  void On(RoundEnded event);
  void On(Loaded event);
  void On(Written event);
  void On(HistoryRead event);
  void On(const StoreFailed& event);

  // Loading, in commit_machine_loading.cc.
  bool IsBelowMinEpoch(const Map& map) const;
  void ScheduleLoad(Instant at);
  void ReloadAfterWrite();
  void FinishLoad(MapPtr latest);
  void SkipEpochs(const MapPtr& latest, const Map& contents);

  // Committing.
  bool Defer(const FabricDrafted& draft);
  void Propose(Proposal::Origin origin, const std::shared_ptr<Map>& draft, EpochRecord record);
  absl::Status CheckSafe(const Map& map, const Report& report);
  void OnCommitTimeout();
  void Accept(Proposal proposal);
  void Fail(Proposal& proposal, ChangeEnded::Result result, const absl::Status& error);
  void LeaveInDoubt(const absl::Status& error);
  void RetryLater();
  Proposal TakeProposal();

  // Provisional routes, in commit_machine_provisional.cc.
  Instant MayRepairFrom() const;
  bool NeedsRepair(const Map& next);
  void InstallProvisional(const Map& next, const std::string& cause);

  void Enter(State state, Instant timer = tree::kNoTime);
  CallId CallStore(State state);
  Instant StoreDeadline() const;
  void StartWrite(CallId call, MapPtr previous, MapPtr next, EpochRecord record);
  void ShowStoreError(const absl::Status& error);
  void Emit(Effect effect) { effects_.push_back(std::move(effect)); }

  Verifier& verifier_;
  const bool is_store_shared_;
  Now now_;                      // Of the present step.
  std::vector<Effect> effects_;  // Of the present step.

  State state_ = State::kFollower;
  Instant timer_ = tree::kNoTime;  // On(Tick) says what it means in each state.
  MapTracker maps_;
  Instant local_master_since_;
  EpochSeen min_epoch_;

  // The store.
  std::uint64_t calls_ = 0;
  std::optional<CallId> call_;  // The call whose answer is wanted.
  bool is_store_failing_ = false;
  Instant::duration store_wait_{};       // How much of kStoreTimeout the next repair has used up.
  Instant::duration reload_delay_{};     // After the next write that fails.
  MapPtr skipping_to_;                   // In kSkippingEpochs.
  std::optional<Proposal> proposal_;     // In kAgreeing, kCommitting and kInDoubt.
  std::optional<Proposal> unresolved_;   // May yet be written, until its epoch is committed.
  std::optional<Proposal> uninstalled_;  // Committed late. The installer will need its record.

  // Drafts.
  Instant draft_at_ = tree::kNoTime;
  Instant::duration retry_delay_ = kRetryDelay;
  Debouncer debouncer_;
  bool is_in_sync_ = false;
  bool needs_provisional_draft_ = false;
  bool has_failed_ = false;  // The last proposal failed, so its problems may still be shown.

  // The rounds since the last commit.
  bool has_probed_ = false;
  std::vector<std::string> objections_;
};

}  // namespace mapperd::commit
