// The installer, as a pure state machine: events and the time go in, and effects come out. The
// daemon runs the effects in mapperd/install/installer.cc, and the seeded storms run them in
// tests/unit/storm.
//
// An "attempt" to install a map goes through kPlanning -> kWriting -> kInstalled. A newer map ends
// the attempt between two waves.
//
// WHEN A WRITE FAILS. The switch may hold either the old or the new entries. The same attempt at
// once writes those blocks again by another directed route (kRewriting), and then plans anew. A
// switch that fails a second time is "skipped": the attempt writes all that is safe without that
// switch, and ends in kWaiting. Skipped switches are tried again after a growing delay, and after
// each sweep. A new map does not wait for them, since each try can cost a timeout.
//
// WHEN THE VERIFIER REJECTS THE PLAN. The attempt writes the part that the verifier accepts. The
// rest is planned again after a growing delay.
//
// WHEN THE PLUG-IN IS LOST. The next plug-in sends an LFT snapshot. The next attempt starts from
// that snapshot, once the coordinator has compared the map with it. A switch that the plug-in
// could not read still forwards by its table, so it is skipped until it has been read. The plan
// assumes that it holds what was last written. If a write was in doubt, or if the other switches
// hold something else, nothing can be verified, and repairs wait for that switch.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fabric/failed_routes.h"
#include "core/install/install_events.h"
#include "core/install/other_subnets.h"
#include "core/install/unconfirmed_writes.h"
#include "core/tree/messages.h"

namespace mapperd::install {

enum class State {
  kStopped,    // There is no map to install.
  kWaiting,    // The map waits for a plug-in, for OpenSM, for the coordinator, or for a retry.
  kRewriting,  // The plug-in is writing the blocks that drifted, or whose last write failed.
  kPlanning,   // The caller is planning the waves.
  kWriting,    // The plug-in is writing a planned wave.
  kInstalled,  // The switches hold the map's routes.
};

// A missing plug-in is no problem for this long. That gives the plug-in time to connect to a new
// daemon, and gives the map time to drop a master SM that has died. The map has the same time to
// gain the port of a new plug-in, and a switch to take its table.
inline constexpr std::chrono::seconds kGrace{2};
// A longer wait for OpenSM is shown as a problem, and starts a sweep.
inline constexpr std::chrono::minutes kLongSweep{2};
// The delay before a failed attempt is repeated. It doubles while the retries achieve nothing.
inline constexpr std::chrono::milliseconds kShortestRetry{20};
inline constexpr std::chrono::seconds kLongestRetry{5};
// A wave that takes kSlowWave is shown as a problem. After kStuckWave more, it is abandoned.
inline constexpr std::chrono::seconds kSlowWave{15};
inline constexpr std::chrono::minutes kStuckWave{2};

// One thread at a time may use it. A time of tree::kNoTime means "never".
class InstallMachine {
 public:
  // `socket_path` is where the plug-ins connect. It is only shown to the admin.
  InstallMachine(std::string socket_path, Instant now)
      : socket_path_(std::move(socket_path)), now_(now), grace_ends_(now + kGrace) {}

  // Returns the effects of `event`, which the caller runs in order. `now` must not decrease.
  [[nodiscard]] std::vector<Effect> Step(Event event, Instant now);

  State state() const { return state_; }
  Instant next_tick() const;

 private:
  struct Attempt {
    PluginId plugin{};
    std::shared_ptr<const LftSnapshot> held;
    absl::flat_hash_map<Guid, DirectedRoute> paths;  // To every switch that can be reached.
    std::set<Guid> failed_once;
    Plan plan;
    std::size_t next_wave = 0;
    Instant started_at;
    Instant planned_at;
  };
  // The wave that the plug-in is writing.
  struct Wave {
    WaveId id{};
    Routes routes;
    bool is_counted = false;  // It is one of the waves that the epoch's record counts.
    bool is_slow = false;
    Instant timeout_at;
  };

  void On(InstallRequested event);
  void On(StopRequested event);
  void On(ReleaseRequested event);
  void On(SweepRequested);
  void On(ChangesFound event);
  void On(RefusalRequested);
  void On(const BlocksSuspected& event);
  void On(PluginsChanged event);
  void On(SweepEnded event);
  void On(Tick);
  void On(Planned event);
  void On(WaveWritten event);
  void On(WaveLost event);
  void On(const WaveOutdated& event);

  // An attempt, in the order of its steps.
  void StartAttempt();
  void StartWriting(const PluginState& master);
  void TakeSnapshot(const LftSnapshot& snapshot);
  void RewriteOrPlan();
  void WriteNextWave();
  void SendWave(State state, Routes routes, Blocks suspect_blocks = {});
  bool IsPlanComplete() const { return skipped_.empty() && attempt_->plan.rejection.ok(); }
  void OnWaveTimeout();
  void NoteFailures(const Routes& sent, const std::vector<Guid>& failed);
  void FinishPlan(bool in_sync);

  // The ways in which an attempt ends.
  void EndInstalled();
  void EndWithoutPlugin();
  void EndWaitingForOpenSm(std::string_view why);
  void EndFailed(std::optional<Problem> problem);
  void EndAttempt(State state, std::optional<Problem> problem, bool counts_as_installed = false);
  void Interrupt();
  void AbandonWave();
  void TakeDeferred();
  void ForgetRetry();

  // The work between attempts.
  void ReportMaster();
  void SendCommands();
  void WatchOtherSubnets();
  void ShowProblems();

  const PluginState* master() const { return FindMaster(plugins_, map_.get()); }
  void Emit(Effect effect) { effects_.push_back(std::move(effect)); }
  void Command(PluginCommand command) { effects_.emplace_back(std::move(command)); }

  const std::string socket_path_;
  Instant now_;                  // Of the present step.
  std::vector<Effect> effects_;  // Of the present step.

  State state_ = State::kStopped;
  std::optional<Attempt> attempt_;  // In kRewriting, kPlanning and kWriting.
  std::optional<Wave> wave_;        // In kRewriting and kWriting.
  std::uint64_t waves_ = 0;
  bool is_due_ = false;                 // The switches may be out of step with the map.
  Instant recheck_at_ = tree::kNoTime;  // When a wait ends, or becomes a problem.

  // The coordinator's requests.
  MapPtr map_;               // The latest map, also in kStopped.
  InstallRequest request_;   // Has no map in kStopped.
  bool is_reported_ = true;  // AttemptEnded has been emitted for `request_`.
  std::uint64_t reconciled_snapshot_ = 0;
  std::vector<std::variant<InstallRequested, StopRequested>> deferred_;  // Until the wave ends.
  Blocks suspect_blocks_;
  std::optional<std::uint64_t> sweep_to_release_;
  bool wants_sweep_ = false;
  std::set<Guid> switches_to_sweep_;
  bool wants_refusal_ = false;

  // The plug-ins.
  std::vector<PluginState> plugins_;
  bool has_local_master_ = false;       // As the coordinator was last told.
  std::uint64_t offered_snapshot_ = 0;  // The last that the coordinator was given.
  OtherSubnets other_subnets_{kGrace};
  std::vector<Problem> problems_of_other_subnets_;
  Instant grace_ends_;
  Instant waiting_since_ = tree::kNoTime;  // For OpenSM.
  Instant next_sweep_request_;

  // Failed writes.
  FailedRoutes failed_routes_;
  std::uint64_t written_snapshot_ = 0;  // The LFT snapshot that `unconfirmed_` refers to.
  std::set<Guid> unread_;  // By the plug-in, which tries again whenever a wave has a path to one.
  // What the switches held after the last wave, those that are unread too. At first, the map's.
  std::optional<Routes> last_known_;
  bool distrusts_guesses_ = false;  // `last_known_` tells nothing about a switch that is unread.
  UnconfirmedWrites unconfirmed_;
  std::set<Guid> skipped_;
  Instant failing_since_ = tree::kNoTime;
  Instant retry_at_ = tree::kNoTime;
  Instant::duration retry_delay_ = kShortestRetry;

  std::optional<Problem> problem_;  // Why the map is not installed.
  ShowStatus shown_;
};

}  // namespace mapperd::install
