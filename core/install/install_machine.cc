#include "core/install/install_machine.h"

#include <algorithm>

#include "core/install/install_problems.h"
#include "core/util/check.h"
#include "core/util/printable.h"

namespace mapperd::install {
namespace {

using enum State;
using tree::kNoTime;

EpochRecord::Step TimedStep(StepKind kind, Instant::duration took) {
  return {kind, std::chrono::duration_cast<std::chrono::microseconds>(took)};
}

bool HasEntriesBeside(const Routes& routes, std::span<const Destination> destinations) {
  std::vector<Destination> others;
  std::ranges::set_difference(routes.destinations, destinations, std::back_inserter(others));
  return !IsBlank(Align(routes, routes.switches, others));
}

}  // namespace

std::vector<Effect> InstallMachine::Step(Event event, Instant now) {
  MAPPERD_CHECK((state_ == kPlanning) == std::holds_alternative<Planned>(event));
  now_ = now;
  std::visit([this](auto& alternative) { this->On(std::move(alternative)); }, event);

  MAPPERD_CHECK(wave_.has_value() == (state_ == kRewriting || state_ == kWriting));
  MAPPERD_CHECK(attempt_.has_value() == (wave_ || state_ == kPlanning));
  MAPPERD_CHECK((state_ == kStopped) == (request_.map == nullptr));
  MAPPERD_CHECK(skipped_.empty() || retry_at_ != kNoTime);  // No repair is left undone.
  return std::exchange(effects_, {});
}

Instant InstallMachine::next_tick() const {
  if (wave_) return wave_->timeout_at;
  if (is_due_ || sweep_to_release_ || wants_sweep_ || !switches_to_sweep_.empty() ||
      wants_refusal_) {
    return now_;
  }
  return std::min(retry_at_, recheck_at_);
}

// The coordinator's calls.

void InstallMachine::On(InstallRequested event) {
  if (wave_) {
    deferred_.emplace_back(std::move(event));
    return;
  }
  is_due_ = true;
  reconciled_snapshot_ = event.snapshot;
  // The same map comes again once it has been reconciled with a new LFT snapshot.
  if (event.request.map == request_.map) {
    request_.already_installed = event.request.already_installed;
    request_.store = std::move(event.request.store);
    return;
  }
  if (!std::exchange(is_reported_, false)) Emit(Superseded{request_});
  request_ = std::move(event.request);
  state_ = kWaiting;
  map_ = request_.map;
  Command(FollowMap{map_});
}

void InstallMachine::On(StopRequested event) {
  if (wave_) {
    deferred_.emplace_back(std::move(event));
    return;
  }
  if (!std::exchange(is_reported_, true)) Emit(Superseded{request_});
  request_ = {};
  state_ = kStopped;
  is_due_ = true;
  suspect_blocks_.clear();
  waiting_since_ = kNoTime;
  problem_.reset();
  last_known_.reset();  // Another coordinator may write from now on.
  ForgetRetry();
  map_ = std::move(event.map);
  Command(FollowMap{map_});
}

void InstallMachine::On(ReleaseRequested event) { sweep_to_release_ = event.sweep; }
void InstallMachine::On(SweepRequested) { wants_sweep_ = true; }
void InstallMachine::On(ChangesFound event) { switches_to_sweep_.merge(event.switches); }
void InstallMachine::On(RefusalRequested) { wants_refusal_ = true; }

void InstallMachine::On(const BlocksSuspected& event) {
  for (const auto& [node, numbers] : event.blocks) {
    std::vector<int>& known = suspect_blocks_[node];
    for (const int number : numbers) {
      if (std::ranges::count(known, number) == 0) known.push_back(number);
    }
  }
  is_due_ = true;
}

// The plug-ins and the time.

void InstallMachine::On(PluginsChanged event) {
  for (const PluginState& earlier : plugins_) {
    if (std::ranges::count(event.plugins, earlier.id, &PluginState::id) > 0) continue;
    grace_ends_ = now_ + kGrace;
  }
  plugins_ = std::move(event.plugins);
  is_due_ = true;
  if (wave_ && (master() == nullptr || master()->id != attempt_->plugin)) AbandonWave();
}

void InstallMachine::On(SweepEnded event) {
  if (event.blocks > 0) Emit(CountBlocks{.written = event.blocks});
  is_due_ = true;
  // A switch also fails while OpenSM has not discovered it.
  if (!skipped_.empty()) retry_at_ = std::min(retry_at_, now_);
}

void InstallMachine::On(Tick) {
  if (wave_) return OnWaveTimeout();
  if (!std::exchange(is_due_, false) && now_ < std::min(retry_at_, recheck_at_)) {
    return SendCommands();
  }
  recheck_at_ = kNoTime;
  ReportMaster();
  if (state_ != kStopped) return StartAttempt();
  SendCommands();
  WatchOtherSubnets();
  ShowProblems();
  Command(ShareAddresses{});
}

// An attempt.

void InstallMachine::StartAttempt() {
  if (map_->fabric.switches().empty()) return EndInstalled();  // There are no tables.
  // The coordinator only observes while it declines to take the routes over. Such a map is a copy
  // of the switches' LFTs, so it counts as installed if every LFT was read.
  if (map_->mode == Mode::kObserve) {
    ForgetRetry();
    return map_->routing.routes.unread.empty() ? EndInstalled() : EndAttempt(kWaiting, {});
  }
  const PluginState* plugin = master();
  if (plugin == nullptr) return EndWithoutPlugin();
  if (!plugin->fault.ok()) {
    ForgetRetry();
    return EndAttempt(kWaiting, NotInstalled(std::string(plugin->fault.message())));
  }
  if (!plugin->snapshot) {
    return EndWaitingForOpenSm("OpenSM has yet to read the switches' tables: see its log");
  }
  if (plugin->snapshot->id != reconciled_snapshot_) {
    return EndWaitingForOpenSm(
        "the map has not yet been compared with the tables read back from the switches");
  }
  StartWriting(*plugin);
}

void InstallMachine::StartWriting(const PluginState& master) {
  if (!last_known_) last_known_ = (request_.previous ? request_.previous : map_)->routing.routes;
  if (master.snapshot->id != written_snapshot_) TakeSnapshot(*master.snapshot);
  // A new map goes before the retry, unless new maps have kept the retry waiting for long.
  if (retry_at_ <= (is_reported_ ? now_ : now_ - kLongestRetry)) {
    retry_at_ = kNoTime;
    retry_delay_ = std::min<Instant::duration>(2 * retry_delay_, kLongestRetry);
    skipped_.clear();
  }
  attempt_ = Attempt{.plugin = master.id,
                     .held = master.snapshot,
                     .paths = DirectedRoutes(map_->fabric, master.port, failed_routes_.penalties()),
                     .failed_once = unconfirmed_.Switches(),
                     .started_at = now_};
  const auto has_left = [&](Guid node) { return !attempt_->paths.contains(node); };
  for (const Guid node : attempt_->failed_once) {
    if (has_left(node)) unconfirmed_.Forget(node);
  }
  std::erase_if(skipped_, has_left);
  std::erase_if(suspect_blocks_, [&](const auto& entry) { return has_left(entry.first); });
  RewriteOrPlan();
}

void InstallMachine::TakeSnapshot(const LftSnapshot& snapshot) {
  written_snapshot_ = snapshot.id;
  const Routes& found = snapshot.routes;
  unread_ = {found.unread.begin(), found.unread.end()};
  const auto is_unread = [&](const Write& write) {
    return unread_.contains(found.switches[write.row]);
  };
  distrusts_guesses_ =
      !unread_.empty() && (distrusts_guesses_ || !AgreesWith(found, *last_known_) ||
                           std::ranges::any_of(unconfirmed_.AsWrites(found), is_unread));

  std::vector<Guid> uncertain = found.unread;
  for (const Write& write : snapshot.unconfirmed) uncertain.push_back(found.switches[write.row]);
  unconfirmed_ = {};
  unconfirmed_.Add(Apply(found, snapshot.unconfirmed), found, uncertain);
  ForgetRetry();
}

// The waves are planned from what the switches hold. So a wave of its own first rewrites the blocks
// that drifted or whose last write failed.
void InstallMachine::RewriteOrPlan() {
  Blocks suspects;
  std::erase_if(suspect_blocks_, [&](const auto& entry) {
    return !skipped_.contains(entry.first) && suspects.insert(entry).second;
  });
  const Routes& held = attempt_->held->routes;
  if (!suspects.empty() || !std::ranges::includes(skipped_, unconfirmed_.Switches())) {
    const Routes presumed =
        distrusts_guesses_ ? held : Apply(held, GuessUnreadEntries(held, unread_, *last_known_));
    return SendWave(kRewriting, unconfirmed_.Resolve(*map_, held, presumed, skipped_),
                    std::move(suspects));
  }
  state_ = kPlanning;
  PlanInputs inputs{.map = map_, .from = Align(held, map_->fabric), .skipped = skipped_};
  inputs.from.unread.clear();
  std::erase_if(unread_, [&](Guid node) { return !skipped_.contains(node); });
  inputs.unread = unread_;
  inputs.guesses = GuessUnreadEntries(inputs.from, unread_, *last_known_);
  inputs.distrusts_guesses = distrusts_guesses_;
  inputs.unconfirmed = unconfirmed_.AsWrites(inputs.from);
  inputs.has_obsolete_entries = HasEntriesBeside(held, inputs.from.destinations);
  inputs.relies_on_lanes =
      attempt_->held->opensm.may_need_lanes && map_->routing.fit != Routing::Fit::kInherited;
  Emit(MakePlan{std::move(inputs)});
}

void InstallMachine::On(Planned event) {
  Attempt& attempt = *attempt_;
  attempt.plan = std::move(event.plan);
  attempt.next_wave = 0;
  attempt.planned_at = now_;
  request_.record.paused = std::max(request_.record.paused, attempt.plan.waves.paused);
  if (!attempt.plan.waves.states.empty()) return WriteNextWave();
  if (!IsPlanComplete()) return FinishPlan(false);
  // With nothing to write, one empty wave tells whether the switches are in step.
  SendWave(kWriting, map_->routing.routes);
}

void InstallMachine::WriteNextWave() {
  SendWave(kWriting, attempt_->plan.waves.states[attempt_->next_wave++]);
  wave_->is_counted = true;
}

void InstallMachine::SendWave(State state, Routes routes, Blocks suspect_blocks) {
  state_ = state;
  wave_ = Wave{.id = WaveId{++waves_}, .routes = routes, .timeout_at = now_ + kSlowWave};
  WriteWave write{.id = wave_->id,
                  .plugin = attempt_->plugin,
                  .map = map_,
                  .from = attempt_->held,
                  .to = std::move(routes),
                  .paths = attempt_->paths,
                  .suspect_blocks = std::move(suspect_blocks)};
  write.is_last = state == kWriting && IsPlanComplete() &&
                  attempt_->next_wave == attempt_->plan.waves.states.size();
  if (state == kWriting) {
    const Waves& waves = attempt_->plan.waves;
    write.multicast = waves.multicast.ForWave(attempt_->next_wave == waves.states.size());
  }
  for (const Guid node : skipped_) write.paths.erase(node);
  Emit(std::move(write));
}

void InstallMachine::OnWaveTimeout() {
  if (now_ < wave_->timeout_at) return;
  if (std::exchange(wave_->is_slow, true)) return AbandonWave();
  wave_->timeout_at = now_ + kStuckWave;
  problem_ = NotInstalled("OpenSM is slow to write a wave: see whether it and the switches answer");
  ShowProblems();
}

void InstallMachine::On(WaveLost event) {
  if (wave_ && wave_->id == event.wave) Interrupt();
}

void InstallMachine::On(const WaveOutdated& event) {
  if (!wave_ || wave_->id != event.wave) return;
  wave_.reset();
  Emit(ProbeSwitches{{event.switches.begin(), event.switches.end()}});
  recheck_at_ = now_ + kShortestRetry;
  EndAttempt(kWaiting, problem_);
}

void InstallMachine::On(WaveWritten event) {
  if (!wave_ || wave_->id != event.wave) return;
  const Wave wave = *std::exchange(wave_, std::nullopt);
  const std::shared_ptr<const LftSnapshot> before = std::exchange(attempt_->held, event.held);
  std::ranges::find(plugins_, attempt_->plugin, &PluginState::id)->snapshot = event.held;
  const Routes& held = event.held->routes;
  last_known_ = Apply(held, GuessUnreadEntries(held, unread_, *last_known_));
  distrusts_guesses_ &= !unread_.empty();

  request_.record.waves += wave.is_counted;
  request_.record.blocks += event.blocks - std::min(event.blocks, event.drifted_blocks);
  if (event.blocks > 0) Emit(CountBlocks{event.blocks, event.drifted_blocks});
  if (!event.drifted.empty()) {
    Emit(ShowDrift{NoteOfDrift(*map_, event.drifted, event.drifted_blocks)});
  }
  // A switch that loses only some requests advances with each retry, and needs no long delay.
  if (state_ == kRewriting && event.held->routes != before->routes) retry_delay_ = kShortestRetry;

  std::erase_if(event.failed, [&](Guid node) { return skipped_.contains(node); });
  const bool has_failed = !event.failed.empty();
  if (has_failed) {
    NoteFailures(wave.routes, event.failed);
  } else {
    // The plug-in writes every unconfirmed block of each switch that the wave has a path to.
    for (const Guid node : unconfirmed_.Switches()) {
      if (!skipped_.contains(node)) unconfirmed_.Forget(node);
    }
  }
  const bool follows_plan = state_ == kWriting && !has_failed;
  if (follows_plan && attempt_->next_wave == attempt_->plan.waves.states.size()) {
    return FinishPlan(event.in_sync);
  }
  if (!deferred_.empty()) return Interrupt();
  follows_plan ? WriteNextWave() : RewriteOrPlan();
}

void InstallMachine::NoteFailures(const Routes& sent, const std::vector<Guid>& failed) {
  Attempt& attempt = *attempt_;
  failing_since_ = std::min(failing_since_, now_);
  Emit(ProbeSwitches{{failed.begin(), failed.end()}});
  unconfirmed_.Add(sent, attempt.held->routes, failed);
  for (const Guid node : failed) {
    if (attempt.failed_once.insert(node).second) continue;
    skipped_.insert(node);
    retry_at_ = std::min(retry_at_, now_ + retry_delay_);
  }
  const Guid origin = master()->port;
  failed_routes_.NoteFailures(map_->fabric, origin, attempt.paths, failed);
  attempt.paths = DirectedRoutes(map_->fabric, origin, failed_routes_.penalties());
}

void InstallMachine::FinishPlan(bool in_sync) {
  const Attempt& attempt = *attempt_;
  if (!attempt.plan.rejection.ok()) {
    return EndFailed(NotInstalled(std::string(attempt.plan.rejection.message())));
  }
  if (!skipped_.empty()) {
    std::vector<Guid> culprits = failed_routes_.Culprits();
    if (culprits.empty()) culprits.assign(skipped_.begin(), skipped_.end());
    // A part that has just joined fails at once, until OpenSM has discovered and read it.
    if (now_ < failing_since_ + kGrace) return EndFailed(std::nullopt);
    return EndFailed(ProblemOfFailedWrites(map_->fabric, culprits));
  }
  failed_routes_.NoteSuccess();
  EpochRecord& record = request_.record;
  if (record.waves > 0 && record.install_state != InstallState::kInstalled) {
    record.steps.push_back(TimedStep(StepKind::kPlan, attempt.planned_at - attempt.started_at));
    record.steps.push_back(TimedStep(StepKind::kInstall, now_ - attempt.planned_at));
    record.install_state = InstallState::kInstalled;
  }
  if (in_sync && std::cmp_equal(attempt.paths.size(), Count(map_->fabric).switches)) {
    return EndInstalled();
  }
  EndWaitingForOpenSm(WhyNotInSync(map_->fabric, *master()));
}

// The ways in which an attempt ends.

void InstallMachine::EndInstalled() {
  ForgetRetry();
  EndAttempt(kInstalled, {}, /*counts_as_installed=*/true);
}

void InstallMachine::EndWithoutPlugin() {
  ForgetRetry();
  std::optional<Problem> problem;
  if (now_ < grace_ends_) {
    recheck_at_ = grace_ends_;
  } else {
    problem = ProblemOfNoPlugin(map_->fabric, plugins_, socket_path_);
  }
  EndAttempt(kWaiting, std::move(problem), request_.already_installed);
}

void InstallMachine::EndWaitingForOpenSm(std::string_view why) {
  ForgetRetry();
  const Instant since = std::min(waiting_since_, now_);
  const bool is_late = now_ >= since + kLongSweep;
  if (is_late && now_ >= next_sweep_request_) {
    wants_sweep_ = true;
    next_sweep_request_ = now_ + kLongSweep;
  }
  recheck_at_ = is_late ? next_sweep_request_ : since + kLongSweep;
  EndAttempt(kWaiting, is_late ? std::optional(NotInstalled(why)) : std::nullopt);
  if (state_ != kStopped) waiting_since_ = since;
}

void InstallMachine::EndFailed(std::optional<Problem> problem) {
  retry_at_ = std::min(retry_at_, now_ + retry_delay_);
  EndAttempt(kWaiting, std::move(problem));
}

void InstallMachine::EndAttempt(State state, std::optional<Problem> problem,
                                bool counts_as_installed) {
  attempt_.reset();
  state_ = state;
  waiting_since_ = kNoTime;
  problem_ = std::move(problem);
  WatchOtherSubnets();
  ShowProblems();
  request_.installed = counts_as_installed;
  is_reported_ = true;
  Emit(AttemptEnded{request_});
  // A newer map's writes go first, and the next attempt's end does the rest.
  if (!deferred_.empty()) return TakeDeferred();
  SendCommands();
  Command(ShareAddresses{});
  if (request_.installed) Emit(PrepareVerifier{map_});
}

// Ends the attempt with no result. The next Tick starts another.
void InstallMachine::Interrupt() {
  distrusts_guesses_ |= wave_ && wave_->routes.columns != attempt_->held->routes.columns;
  wave_.reset();
  attempt_.reset();
  state_ = kWaiting;
  is_due_ = true;
  TakeDeferred();
}

// Without the wave's answer, nobody knows what the plug-in holds until it sends a new snapshot.
void InstallMachine::AbandonWave() {
  const auto plugin = std::ranges::find(plugins_, attempt_->plugin, &PluginState::id);
  if (plugin != plugins_.end()) {
    plugin->snapshot.reset();
    Command(HangUp{plugin->id});
  }
  Interrupt();
}

void InstallMachine::TakeDeferred() {
  for (auto& event : std::exchange(deferred_, {})) {
    std::visit([this](auto& alternative) { this->On(std::move(alternative)); }, event);
  }
}

void InstallMachine::ForgetRetry() {
  skipped_.clear();
  failing_since_ = retry_at_ = kNoTime;
  retry_delay_ = kShortestRetry;
}

// The work between attempts.

void InstallMachine::ReportMaster() {
  const bool has_local_master = HasLocalMaster(plugins_, map_.get());
  if (std::exchange(has_local_master_, has_local_master) != has_local_master) {
    Emit(LocalMasterChanged{has_local_master});
    offered_snapshot_ = 0;  // The coordinator discards its snapshot when the master goes.
  }
  const PluginState* plugin = master();
  if (plugin != nullptr && plugin->fault.ok() && plugin->snapshot &&
      std::exchange(offered_snapshot_, plugin->snapshot->id) != plugin->snapshot->id) {
    Emit(OfferSnapshot{plugin->snapshot});
  }
}

// A sweep is released or started only after the LFT writes, which would otherwise queue behind the
// sweep's SMPs.
void InstallMachine::SendCommands() {
  if (const PluginState* plugin = master()) {
    if (wants_refusal_) Command(RefuseHandover{plugin->id});
    if (!switches_to_sweep_.empty()) Command(SweepSwitches{plugin->id, switches_to_sweep_});
    if (sweep_to_release_) Command(ReleaseSweep{plugin->id, *sweep_to_release_});
    if (wants_sweep_) Command(StartSweep{plugin->id});
  }
  sweep_to_release_.reset();
  switches_to_sweep_.clear();
  wants_sweep_ = wants_refusal_ = false;
}

void InstallMachine::WatchOtherSubnets() {
  OtherSubnets::Verdict verdict =
      other_subnets_.Update(plugins_, map_.get(), state_ != kStopped, now_);
  for (const PluginId plugin : verdict.to_refuse) Command(RefuseHandover{plugin});
  recheck_at_ = std::min(recheck_at_, verdict.recheck_at);
  problems_of_other_subnets_ = std::move(verdict.problems);
}

void InstallMachine::ShowProblems() {
  ShowStatus status;
  if (problem_) status.problems.push_back(*problem_);
  std::ranges::copy(problems_of_other_subnets_, std::back_inserter(status.problems));
  if (const PluginState* plugin = state_ != kStopped ? master() : nullptr) {
    for (const std::string& text : plugin->overrides) {
      status.notes.push_back("OpenSM: " + Printable(text));
    }
  }
  if (std::exchange(shown_, status) != status) Emit(std::move(status));
}

}  // namespace mapperd::install
