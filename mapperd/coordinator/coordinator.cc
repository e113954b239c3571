#include "mapperd/coordinator/coordinator.h"

#include "common/base/threads.h"

namespace mapperd {

Coordinator::Coordinator(const Settings& settings, NameMap names, StatusRegistry& registry,
                         std::shared_ptr<Store> history)
    : settings_(settings),
      history_(std::move(history)),
      registry_(registry),
      verifier_(ParallelForOnCores),
      monitor_(settings_, std::move(names), registry, [this] { return HasUrgentEvents(); }),
      builder_(settings_, monitor_, verifier_, registry),
      advisor_(registry) {}

void Coordinator::Start(Agent& agent, Installer& installer,
                        std::function<void(InstallRequest)> publish) {
  agent_ = &agent;
  installer_ = &installer;
  const auto wake = [this] { mailbox_.Post([](Mail&) {}); };
  committer_.emplace(Committer::Parts{
      .settings = settings_,
      .registry = registry_,
      .installer = installer,
      .verifier = verifier_,
      .run_round = std::bind_front(&Coordinator::RunRound, this),
      .publish = std::move(publish),
      .on_base_replaced = [this] { builder_.drafter().Restart(committer_->maps().base()); },
      .on_map_accepted = [this] { builder_.drafter().improver().OnMapAccepted(Clock::now()); },
      .wake = wake});
  admin_.emplace(AdminChanges::Parts{settings_, *history_, *committer_, wake,
                                     [this] { advisor_.Withdraw(); }});
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Coordinator::Stop() {
  thread_ = {};
  if (admin_) admin_->Stop();
}

void Coordinator::Lead(std::shared_ptr<Store> store) {
  mailbox_.Post([&](Mail& mail) { mail.store = std::move(store); });
}

void Coordinator::Follow(MapReader read, bool is_installed) {
  mailbox_.Post([&](Mail& mail) { mail.followed = {std::move(read), is_installed}; });
}

void Coordinator::SetLocalMaster(bool is_present) {
  mailbox_.Post([&](Mail& mail) { mail.has_local_master = is_present; });
}

void Coordinator::SetMinEpoch(Epoch epoch, Time changed_at) {
  mailbox_.Post([&](Mail& mail) {
    if (!mail.min_epoch || epoch >= mail.min_epoch->epoch) mail.min_epoch = {epoch, changed_at};
  });
}

void Coordinator::OnSmEvents(SmEvents events) {
  mailbox_.Post([&](Mail& mail) { mail.events.Merge(std::move(events)); });
}

void Coordinator::OnHostReports(std::size_t reports,
                                const std::vector<PortObservation>& observations) {
  mailbox_.Post([&](Mail& mail) {
    mail.reports += reports;
    for (const PortObservation& seen : observations) mail.observations[seen.port] = seen;
  });
}

bool Coordinator::HasUrgentEvents() const {
  return mailbox_.Peek([](const Mail& mail) { return mail.events.IsUrgent(); });
}

void Coordinator::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    busy_.Stop();
    Mail mail = mailbox_.Take(stop, NextWake());
    busy_.Start(Clock::now());
    UpdateRole(mail);
    const Stopwatch stopwatch;
    if (is_probing_) Probe(mail, stopwatch);
    if (mail.events.waiting_sweep) installer_->ReleaseSweep(*mail.events.waiting_sweep);
    admin_->ProposeWaiting(/*sees_fabric=*/monitor_.seen() != nullptr);
    monitor_.PublishHealth();
    // A notice may be of a failed link, behind which each read of an LFT would time out.
    if (IsInSync() && !mail.events.IsUrgent() && !monitor_.has_notices()) DoBackgroundWork();
  }
  committer_->Stop();
  monitor_.Unsubscribe();
}

Clock::time_point Coordinator::NextWake() {
  if (!is_probing_) return kNever;
  const commit::CommitMachine& machine = committer_->machine();
  const Clock::time_point next = std::min(machine.next_tick(), monitor_.NextProbe());
  if (!monitor_.seen()) return next;
  return std::min({next, NextDraft(), machine.provisional_draft_due(), disputed_ports_.due(),
                   IsInSync() ? NextBackgroundWork() : kNever});
}

// Tells the machine what this node now is and knows, and starts or stops probing to match.
void Coordinator::UpdateRole(Mail& mail) {
  const commit::CommitMachine& machine = committer_->machine();
  const commit::State state_before = machine.state();
  if (mail.store) committer_->Lead(*mail.store);
  // Following comes between a master's departure and its arrival, since it needs no local master.
  if (mail.has_local_master == false) committer_->Handle(commit::LocalMasterChanged{false});
  if (mail.followed) followed_ = std::move(mail.followed);
  if (followed_ && machine.CanFollow()) {
    const absl::StatusOr<commit::MapPtr> map = followed_->read();
    if (map.ok()) committer_->Handle(commit::MapFollowed{*map, followed_->is_installed});
    followed_.reset();
  }
  if (mail.has_local_master == true) committer_->Handle(commit::LocalMasterChanged{true});
  if (auto& lfts = mail.events.snapshot) {
    committer_->Handle(commit::LftsRead{lfts->id, std::move(lfts->routes)});
  }
  if (mail.min_epoch) committer_->Handle(*mail.min_epoch);
  committer_->Advance();
  if (machine.HasLoaded()) followed_.reset();

  PassOnSmReports(mail);
  if (builder_.lft_reader() &&
      (mail.has_local_master || mail.events.snapshot || machine.state() != state_before)) {
    builder_.lft_reader()->ExpectNewTables();
  }

  const bool should_probe =
      machine.state() != commit::State::kFollower || machine.maps().has_local_master();
  if (std::exchange(is_probing_, should_probe) == should_probe) return;
  if (is_probing_) {
    builder_.drafter().Restart(machine.maps().base());
    monitor_.SetKnownFabric(machine.maps().base()->fabric);
    probes_without_map_ = machine.maps().base()->fabric.switches().empty();
  } else {
    builder_.Pause();
    monitor_.ClosePort();
    missing_master_ = {};
    advisor_.Withdraw();
    using enum StatusRegistry::Topic;
    for (const auto topic : {kManager, kUnhealthyLinks, kHomeRoutes}) {
      registry_.SetProblems(topic, {});
    }
  }
}

// Passes on what the local master SM has said of itself, of partitions and of unhealthy ports.
void Coordinator::PassOnSmReports(Mail& mail) {
  commit::MapDrafter& drafter = builder_.drafter();
  SmEvents& events = mail.events;
  if (mail.has_local_master == false) drafter.SetRules(nullptr);
  if (mail.has_local_master == false || mail.store) drafter.KeepRulesForNow(Clock::now());
  if (mail.has_local_master == false) builder_.gate().SetPlugin(std::nullopt);
  if (events.snapshot) builder_.gate().SetPlugin(events.snapshot->opensm);
  if (events.rules) drafter.SetRules(events.rules);
  const bool has_health_changed =
      events.unhealthy_ports && drafter.SetUnhealthyPorts(*std::move(events.unhealthy_ports));
  if (events.rules || has_health_changed) committer_->Handle(commit::RedraftNeeded{});
}

// Probes where the mail points, or does the monitor's background work. Then drafts what is due.
void Coordinator::Probe(Mail& mail, const Stopwatch& stopwatch) {
  disputed_ports_.Add(std::move(mail.observations));
  const bool has_objection = !disputed_ports_.disputed().empty();
  if (monitor_.seen() && Clock::now() >= disputed_ports_.due()) {
    disputed_ports_.MoveInto(committer_->maps().base()->fabric, *monitor_.seen(), mail.events);
  }
  const FabricMonitor::ProbeResult found = monitor_.Probe(mail.events);
  if (mail.reports > 0) committer_->Handle(commit::HostsReported{mail.reports});
  if (found.changed) committer_->Handle(commit::FabricChanged{has_objection});
  if ((found.changed || found.swept) && builder_.lft_reader()) {
    builder_.lft_reader()->ExpectNewTables();
  }
  if (found.swept) builder_.gate().OnSweep();
  RediscoverWithFirstMap();
  if (!monitor_.seen()) return;

  if (Clock::now() >= NextDraft()) DraftForCommit(mail.events.waiting_sweep, stopwatch);
  if (Clock::now() >= committer_->machine().provisional_draft_due()) {
    committer_->Handle(builder_.DraftProvisional(committer_->maps(), agent_->Reports()));
  }
  if (builder_.is_routing()) builder_.drafter().NoteNewCables(Clock::now());
  if (builder_.gate().TakeRefusal()) installer_->RefuseHandover();
  if (!found.unannounced.empty()) installer_->ReportChanges(found.unannounced);
}

// Probing may start before the store has answered. Discovery then misses a switch that is silent,
// since only a map has the cables of such a switch.
void Coordinator::RediscoverWithFirstMap() {
  const Fabric& known = committer_->maps().base()->fabric;
  if (known.switches().empty() || !std::exchange(probes_without_map_, false)) return;
  const auto is_missing = [&](Guid node) {
    return !known.Find(node)->absent_since && !monitor_.seen()->RowOf(node);
  };
  if (!monitor_.seen() || std::ranges::any_of(known.switches(), is_missing)) {
    monitor_.SetKnownFabric(known);
  }
}

Clock::time_point Coordinator::NextDraft() {
  const bool ends_holds = builder_.is_routing() && IsInSync();
  return std::min(committer_->machine().draft_due(),
                  ends_holds ? builder_.drafter().NextHoldDownEnd() : kNever);
}

void Coordinator::DraftForCommit(std::optional<std::uint64_t>& waiting_sweep, Stopwatch stopwatch) {
  registry_.SetProblems(StatusRegistry::Topic::kManager,
                        missing_master_.Problems(*monitor_.seen(), Clock::now()));
  const commit::MapTracker& maps = committer_->maps();
  commit::Event draft = builder_.DraftForCommit(maps, agent_->Reports(), stopwatch);
  const auto* drafted = std::get_if<commit::FabricDrafted>(&draft);
  const bool needs_history = drafted == nullptr;
  // A host's reboot writes no LFT, so OpenSM need not wait for that commit.
  if (waiting_sweep && drafted && drafted->map->routing.routes == maps.base()->routing.routes) {
    installer_->ReleaseSweep(*std::exchange(waiting_sweep, std::nullopt));
  }
  committer_->Submit(std::move(draft), stopwatch);
  if (needs_history && maps.snapshot() && maps.snapshot()->is_foreign &&
      Clock::now() >= NextDraft()) {
    DraftForCommit(waiting_sweep, stopwatch);
  }
}

commit::RoundEnded Coordinator::RunRound(commit::RunRound round) {
  std::optional<bool> known;
  const auto is_repair = [&] {
    if (!known) known = committer_->machine().IsRepair();
    return *known;
  };
  const Round::Result result = agent_->RunRound(
      {round.previous, round.next, round.has_probed, is_repair, [&] { return HasUrgentEvents(); }},
      round.record, disputed_ports_.disputed());
  return {result, std::move(round.record), !disputed_ports_.disputed().empty()};
}

Clock::time_point Coordinator::NextImprovement() {
  return builder_.is_routing() ? builder_.drafter().improver().due() : kNever;
}

Clock::time_point Coordinator::NextBackgroundWork() {
  const LftReader* reader = builder_.lft_reader();
  return std::min({NextImprovement(), monitor_.NextSample(), builder_.gate().NextProbe(),
                   reader ? reader->NextProbe() : kNever});
}

void Coordinator::DoBackgroundWork() {
  if (Clock::now() >= NextImprovement()) ImproveRoutes();
  if (builder_.gate().Probe()) return committer_->Handle(commit::RedraftNeeded{});
  // Samples are compared with the map, so they wait until the map has the LFTs that were read.
  LftReader* reader = builder_.lft_reader();
  if (reader && Clock::now() >= reader->NextProbe() && reader->Probe()) {
    return committer_->Handle(commit::RedraftNeeded{});
  }
  if (committer_->machine().is_in_sync() && Clock::now() >= monitor_.NextSample()) {
    SampleLfts();
  }
}

void Coordinator::ImproveRoutes() {
  using Advice = commit::RouteImprover::Advice;
  Stopwatch stopwatch;
  commit::RouteImprover& improver = builder_.drafter().improver();
  if (improver.WaitsForInstall(registry_.Read().installed, Clock::now())) return;
  const commit::MapPtr map = committer_->maps().committed();
  std::optional<commit::ChangeProposed> change = improver.Improve(*map, Clock::now());
  registry_.SetProblems(StatusRegistry::Topic::kHomeRoutes,
                        ProblemsOfStrandedRoutes(improver.stranded()));
  if (!change) {
    const Advice advice = improver.TakeAdvice();
    if (advice != Advice::kNone) advisor_.Consider(map, advice == Advice::kAlways);
    return;
  }
  stopwatch.Lap(StepKind::kRoute, change->record);
  committer_->Submit(*std::move(change), stopwatch, [&improver](const commit::ChangeEnded& ended) {
    improver.OnChangeEnded(ended, Clock::now());
  });
}

void Coordinator::SampleLfts() {
  LftSample sample = monitor_.SampleTables(*committer_->maps().committed());
  if (sample.agrees) {
    registry_.Update([](DaemonStatus& status) {
      status.confirmed_at = std::chrono::floor<std::chrono::seconds>(WallTime());
    });
  }
  if (sample.differing.empty()) return;
  if (LftReader* reader = builder_.lft_reader()) {
    for (const auto& [node, blocks] : sample.differing) reader->AddSuspect(node);
    return;
  }
  if (!registry_.Read().installed) return;
  committer_->Handle(commit::DriftFound{});
  installer_->VerifyBlocks(std::move(sample.differing));
  if (sample.is_cut_short) installer_->RequestSweep();  // Only OpenSM sets LinearFDBTop.
}

}  // namespace mapperd
