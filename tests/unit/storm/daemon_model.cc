#include "tests/unit/storm/daemon_model.h"

#include "core/commit/decide.h"
#include "core/commit/foreign_tables.h"
#include "core/commit/map_problems.h"
#include "core/fabric/changes.h"
#include "core/routing/router.h"
#include "core/verify/disturbance.h"

namespace mapperd::storm {

DaemonModel::DaemonModel(World& world, Hardware& hardware, Disk& disk, Judge& judge,
                         std::chrono::milliseconds hold_down)
    : world_(world),
      hardware_(hardware),
      disk_(disk),
      judge_(judge),
      timers_(world),
      drafter_({.cluster = "storm", .hold_down = hold_down, .forget_after = std::chrono::days(30)}),
      installer_("opensm.sock", world.now()),
      sessions_({1s, world.sweeps() == Sweeps::kLocal},
                {.send =
                     [this](install::PluginId plugin, const opensm::ToPlugin& message) {
                       sockets_.at(plugin)->to_plugin.Send(message);
                     },
                 .hang_up = [this](install::PluginId plugin) { sockets_.at(plugin)->Close(); },
                 .to_machine = [this](install::Event event) { Post(std::move(event)); },
                 .to_coordinator = [this](SmEvents events) { Post(std::move(events)); }}) {
  Handle(commit::Elected{});
  if (disk_.published) Handle(commit::MapFollowed{disk_.published});
  drafter_.Restart(commits_.maps().base());
  CheckInBackground();
}

DaemonModel::~DaemonModel() {
  for (const auto& [plugin, socket] : sockets_) socket->Close();
}

std::shared_ptr<Socket> DaemonModel::Accept() {
  const install::PluginId plugin{sockets_.size() + 1};
  const auto socket = std::make_shared<Socket>(world_);
  const auto on_message = [this, plugin](const opensm::ToDaemon& message) {
    sessions_.OnMessage(plugin, message, DecodeSnapshot(message));
  };
  socket->to_daemon.Receive(timers_.WhileAlive(on_message),
                            timers_.WhileAlive([this, plugin] { sessions_.OnClosed(plugin); }));
  return sockets_[plugin] = socket;
}

bool DaemonModel::IsAtRest() {
  const auto is_running = [&](const Hold& hold) {
    const Port* port = committed()->fabric.Find(hold.link);
    return hold.held && port != nullptr && port->LinkIsUp();
  };
  return installer_.state() == install::State::kInstalled && install_events_.empty() &&
         installer_.next_tick() == tree::kNoTime && commits_.is_in_sync() &&
         commits_.maps().is_settled() && commits_.draft_due() > world_.now() + 10s &&
         drafter_.improver().due() == tree::kNoTime &&
         std::ranges::none_of(committed()->holds, is_running) && seen_ == hardware_.Discover();
}

std::vector<Problem> DaemonModel::Problems() {
  std::vector<Problem> problems = install_problems_;
  for (const auto& [kind, error] : commit_problems_) {
    if (!error.ok()) problems.emplace_back(kind, std::string(error.message()));
  }
  problems.insert(problems.end(), route_problems_.begin(), route_problems_.end());
  std::ranges::copy(ProblemsOfStrandedRoutes(drafter_.improver().stranded()),
                    std::back_inserter(problems));
  return problems;
}

void DaemonModel::ForceThaw() {
  const AdminChange thaw{.kind = AdminChange::Kind::kThaw, .force = true};
  Decision decision = Decide(*committed(), thaw, {}, Serially).value();
  const auto next = std::make_shared<Map>(std::move(decision.next));
  judge_.OnMap(next);
  Handle(commit::ChangeProposed{next, {.cause = decision.cause}});
  WakeCoordinator(world_.now());
}

// The coordinator's thread, as in mapperd/coordinator/coordinator.cc.

commit::Now DaemonModel::now() const {
  return {
      world_.now(),
      Time(std::chrono::duration_cast<std::chrono::milliseconds>(world_.now().time_since_epoch()))};
}

void DaemonModel::Post(SmEvents events) {
  sm_events_.Merge(std::move(events));
  must_probe_ = true;
  WakeCoordinator(world_.now() + world_.UpTo(5ms));
}

void DaemonModel::CheckInBackground() {
  Post(SmEvents());
  timers_.After(world_.Between(200ms, 3s), [this] { CheckInBackground(); });
}

void DaemonModel::WakeCoordinator(Instant at) {
  if (at >= coordinator_wakes_at_) return;
  coordinator_wakes_at_ = at;
  timers_.At(at, [this, at] {
    if (at != coordinator_wakes_at_) return;
    coordinator_wakes_at_ = tree::kNoTime;
    Coordinate();
  });
}

void DaemonModel::Coordinate() {
  // The thread does nothing else while it waits for the store.
  for (Handle(commit::Tick{}); !commits_.is_awaiting_store(); Handle(commit::Tick{})) {
    if (!DoNextJob() || world_.broken()) break;
  }
  Instant next = commits_.next_tick();
  if (!commits_.is_awaiting_store()) {
    next = std::min({next, NextDraft(), commits_.provisional_draft_due(),
                     commits_.is_in_sync() ? drafter_.improver().due() : tree::kNoTime});
  }
  WakeCoordinator(next);
}

// Returns false if there is nothing to do.
bool DaemonModel::DoNextJob() {
  if (seen_ && world_.now() >= NextDraft()) {
    DraftForCommit();
  } else if (seen_ && world_.now() >= commits_.provisional_draft_due()) {
    DraftProvisional();
  } else if (!unannounced_.empty()) {
    Post(install::ChangesFound{std::exchange(unannounced_, {})});
  } else if (waiting_sweep_) {
    Post(install::ReleaseRequested{*std::exchange(waiting_sweep_, std::nullopt)});
  } else if (std::exchange(must_probe_, false)) {
    Probe(std::exchange(sm_events_, {}));
  } else if (commits_.is_in_sync() && world_.now() >= drafter_.improver().due()) {
    ImproveRoutes();
  } else {
    return false;
  }
  return true;
}

void DaemonModel::ImproveRoutes() {
  commit::RouteImprover& improver = drafter_.improver();
  if (improver.WaitsForInstall(installed_ == committed(), world_.now())) return;
  std::optional<commit::ChangeProposed> change = improver.Improve(*committed(), world_.now());
  if (!change) return;
  improvement_ = change->map;
  is_improving_ = true;
  judge_.OnMap(improvement_);
  Handle(*std::move(change));
}

void DaemonModel::Probe(const SmEvents& events) {
  if (has_local_master_) {
    Handle(commit::LocalMasterChanged{*std::exchange(has_local_master_, std::nullopt)});
  }
  if (events.snapshot) Handle(commit::LftsRead{events.snapshot->id, events.snapshot->routes});
  is_sweeping_ = events.sweeping.value_or(is_sweeping_);
  waiting_sweep_ = events.waiting_sweep;
  const std::shared_ptr<const Fabric> before = std::exchange(seen_, hardware_.Discover());
  if (before && (before == seen_ || *before == *seen_)) return;
  if (before) unannounced_ = SwitchesWithChangedLinks(*before, *seen_);
  for (const Guid node : events.trapping_switches) unannounced_.erase(node);
  Handle(commit::FabricChanged{});
}

Instant DaemonModel::NextDraft() {
  return std::min(commits_.draft_due(),
                  commits_.is_in_sync() ? drafter_.NextHoldDownEnd() : tree::kNoTime);
}

commit::MapDrafter::Inputs DaemonModel::DraftInputs() const {
  return {.maps = commits_.maps(), .seen = *seen_, .now = now(), .is_sweeping = is_sweeping_};
}

void DaemonModel::DraftForCommit() {
  commit::Event draft = drafter_.DraftForCommit(DraftInputs()).value();
  if (const auto* drafted = std::get_if<commit::FabricDrafted>(&draft)) {
    PlantInDraft(*drafted->map);
    judge_.OnMap(drafted->map);
    // With an LFT snapshot, a draft keeps the switches' working routes instead of the base's.
    if (!commits_.maps().snapshot()) judge_.OnRepair(commits_.maps().base(), drafted->map);
  }
  Handle(std::move(draft));
  drafter_.NoteNewCables(world_.now());
}

void DaemonModel::DraftProvisional() {
  const commit::ProvisionalDrafted draft = drafter_.DraftProvisional(DraftInputs()).value();
  if (draft.map) judge_.OnMap(draft.map);
  if (draft.map && !commits_.maps().snapshot()) {
    judge_.OnRepair(commits_.maps().repair_base(), draft.map);
  }
  Handle(draft);
  drafter_.NoteNewCables(world_.now());
}

void DaemonModel::PlantInDraft(Map& draft) const {
  if (world_.Has(Plant::kRouteFromScratch)) draft.routing = RouteFabric(draft.fabric);
  if (world_.Has(Plant::kForgetHomes)) draft.routing.homes = draft.routing.routes.columns;
  if (world_.Has(Plant::kRepairNothing) && !disk_.maps.empty()) {
    draft.routing.routes = Align(disk_.maps.back()->routing.routes, draft.fabric);
  }
}

void DaemonModel::Handle(commit::Event event) {
  for (const commit::Effect& effect : commits_.Step(std::move(event), now())) {
    std::visit([this](const auto& alternative) { this->Run(alternative); }, effect);
  }
  if (round_ended_) Handle(*std::exchange(round_ended_, std::nullopt));
}

// The delay also stands for the time that routing takes.
void DaemonModel::CallStore(std::function<commit::Event()> work) {
  disk_.hung_until = std::max(disk_.hung_until, world_.now()) + world_.Between(1ms, 15ms);
  const auto answer = timers_.WhileAlive([this](const commit::Event& event) {
    Handle(event);
    Coordinate();
  });
  world_.At(disk_.hung_until, [answer, work = std::move(work)] { answer(work()); });
}

void DaemonModel::Run(const commit::LoadLatest& effect) {
  CallStore([&disk = disk_, call = effect.call] {
    return commit::Loaded{call,
                          disk.maps.empty() ? std::make_shared<const Map>() : disk.maps.back()};
  });
}

void DaemonModel::Run(const commit::WriteMap& effect) {
  world_.Count("epochs");
  CallStore([&disk = disk_, effect] {
    disk.maps.push_back(effect.next);
    disk.records.push_back(effect.record);
    return commit::Written{effect.call, effect.record};
  });
}

void DaemonModel::Run(const commit::ReadHistory& effect) {
  world_.Count("searches of the history");
  CallStore([&disk = disk_, effect] {
    const std::vector<EpochRecord> newest_first(disk.records.rbegin(), disk.records.rend());
    const auto map_at = [&](Epoch epoch) -> absl::StatusOr<Map> {
      return *disk.maps.at(Raw(epoch) - 1);
    };
    return commit::HistoryRead{
        effect.call, IsForeignToHistory(effect.lfts, *effect.draft, newest_first, map_at).value()};
  });
}

void DaemonModel::Run(const commit::RunRound& effect) {
  round_ended_ = commit::RoundEnded{Round::Result::kAgreed, effect.record};
}

void DaemonModel::Run(const commit::Install& effect) {
  if (effect.is_provisional) world_.Count("provisional installs");
  Post(install::InstallRequested{{.map = effect.map,
                                  .previous = effect.previous,
                                  .record = effect.record,
                                  .is_provisional = effect.is_provisional,
                                  .already_installed = effect.is_inherited},
                                 effect.snapshot});
}

void DaemonModel::Run(const commit::MapAccepted& effect) {
  commit_problems_.erase(ProblemKind::kVerificationFailed);
  commit_problems_.erase(ProblemKind::kRepairBlocked);
  route_problems_ = ProblemsOfRoutes(*effect.map, effect.report);
  drafter_.improver().OnMapAccepted(world_.now());
}

void DaemonModel::Run(const commit::ChangeEnded& effect) {
  if (std::exchange(is_improving_, false)) drafter_.improver().OnChangeEnded(effect, world_.now());
}

void DaemonModel::Run(const commit::ShowProblem& effect) {
  if (!effect.error.ok())
    world_.Log(fmt::format("  problem: {}", std::string(effect.error.message())));
  commit_problems_[effect.kind] = effect.error;
}

// The installer's thread, as in mapperd/install/installer.cc.

void DaemonModel::Post(install::Event event) {
  const auto* written = std::get_if<install::WaveWritten>(&event);
  if (written != nullptr && written->failed.empty()) judge_.OnWaveConfirmed(wave_switches_);
  if (written != nullptr && !written->failed.empty() && world_.Has(Plant::kNoRetry)) return;
  install_events_.push_back(std::move(event));
  WakeInstaller(world_.now() + world_.UpTo(2ms));
}

void DaemonModel::WakeInstaller(Instant at) {
  if (at >= installer_wakes_at_) return;
  installer_wakes_at_ = at;
  timers_.At(at, [this, at] {
    if (at != installer_wakes_at_) return;
    installer_wakes_at_ = tree::kNoTime;
    for (install::Event& event : std::exchange(install_events_, {})) {
      HandleInInstaller(std::move(event));
    }
    HandleInInstaller(install::Tick{});
    WakeInstaller(installer_.next_tick());
  });
}

void DaemonModel::HandleInInstaller(install::Event event) {
  for (const install::Effect& effect : installer_.Step(std::move(event), world_.now())) {
    std::visit([this](const auto& alternative) { this->Run(alternative); }, effect);
  }
  if (planned_) HandleInInstaller(*std::exchange(planned_, std::nullopt));
}

void DaemonModel::Run(const install::MakePlan& effect) {
  LogWrongBeliefs(effect.inputs);
  install::Plan plan = PlanInstall(install_verifier_, effect.inputs);
  PlantInPlan(effect.inputs, plan);
  if (!plan.rejection.ok()) world_.Count("rejected plans");
  if (plan.waves.states.size() > 1) world_.Count("plans with several waves");
  if (!effect.inputs.skipped.empty() && !plan.waves.states.empty()) {
    world_.Count("plans that went on without a failing switch");
  }
  plan_pauses_ = plan.waves.paused > 0;
  planned_ = install::Planned{std::move(plan)};
}

// Most failures begin with a plan that starts from other entries than the switches have.
void DaemonModel::LogWrongBeliefs(const install::PlanInputs& inputs) {
  const Fabric& fabric = inputs.map->fabric;
  const std::vector<Lid> lids = LidsOf(fabric, inputs.from.destinations);
  std::string names;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Slot slot = *hardware_.SlotOf(fabric.switches()[row]);
    const Lft& lft = hardware_.at(slot).lft;
    if (fabric.SwitchAt(row).absent_since || lft.top == 0) continue;
    for (std::size_t column = 0; column < lids.size(); ++column) {
      if (lids[column] == Lid{} || lft[lids[column]] == (*inputs.from.columns[column])[row])
        continue;
      names += " " + hardware_.NameOf(slot);
      break;
    }
  }
  if (!names.empty()) world_.Log("  the plan starts from other entries than these hold:" + names);
}

void DaemonModel::PlantInPlan(const install::PlanInputs& inputs, install::Plan& plan) const {
  std::vector<Routes>& states = plan.waves.states;
  if (states.empty()) return;
  if (world_.Has(Plant::kOneWave)) states = {Routes(states.back())};
  if (world_.Has(Plant::kBlankFirst) && !IsBlank(inputs.from)) {
    std::vector<Write> writes = Difference(inputs.from, states.back());
    for (Write& write : writes) write.port = kNoRoute;
    states.insert(states.begin(), Apply(inputs.from, writes));
  }
}

void DaemonModel::Run(const install::WriteWave& effect) {
  ++waves_sent_;
  wave_switches_.clear();
  for (const auto& [node, route] : effect.paths) wave_switches_.push_back(node);
  const std::size_t entries =
      Difference(Align(effect.from->routes, effect.to.switches, effect.to.destinations), effect.to)
          .size();
  world_.Log(fmt::format("  wave to epoch {}: {} entries, {} switches{}{}{}",
                         Raw(effect.map->epoch), entries, effect.paths.size(),
                         effect.is_last ? ", the last" : "",
                         installer_.state() == install::State::kRewriting ? ", a rewrite" : "",
                         plan_pauses_ ? ", with a pause" : ""));
  judge_.OnWave(effect.map, /*may_pause=*/plan_pauses_ && effect.map != improvement_);
  sessions_.SendWave(effect, EncodeWave(effect));
}

void DaemonModel::Run(install::LocalMasterChanged effect) {
  has_local_master_ = effect.is_present;
  Post(SmEvents());
}

void DaemonModel::Run(const install::ShowStatus& effect) {
  install_problems_ = effect.problems;
  for (const Problem& problem : effect.problems) world_.Log("  problem: " + problem.message);
}

void DaemonModel::Run(const install::AttemptEnded& effect) {
  installed_ = effect.request.installed ? effect.request.map : nullptr;
  if (!effect.request.is_provisional) disk_.published = effect.request.map;
  Amend(effect.request);
}

// The map publisher completes each epoch's record.
void DaemonModel::Amend(const InstallRequest& request) {
  if (!request.previous || request.is_provisional) return;
  EpochRecord& record = disk_.records.at(Raw(request.map->epoch) - 1);
  if (record.install_state == InstallState::kCommitted) {
    record.routes = Compare(request.previous->fabric, request.previous->routing.routes,
                            request.map->fabric, request.map->routing.routes);
  }
  record.install_state = std::max(request.record.install_state, InstallState::kActivated);
}

}  // namespace mapperd::storm
