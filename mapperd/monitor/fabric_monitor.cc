#include "mapperd/monitor/fabric_monitor.h"

#include <ranges>

#include "core/fabric/changes.h"
#include "core/fabric/pruning.h"
#include "core/util/check.h"
#include "core/util/status_macros.h"
#include "mapperd/monitor/silent_switches.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 1s;
constexpr auto kSilentRetry = 250ms;   // The shortest time between two tries of a silent switch.
constexpr auto kMaxSweepTime = 10min;  // A sweep that is cut short reports no end.
// How long a switch gets extra polls after a change.
constexpr auto kRecentChangeWindow = 60s;
// From this many changes on, a switch's traps may be suppressed. It is more than one reboot causes,
// and half of the ten traps after which OpenSM suppresses them.
constexpr int kManyChanges = 5;

// Reduces a map's fabric to what discovery would have found. The mapped names are dropped too,
// since the node-name map may have changed.
Fabric AsSeen(const Fabric& known) {
  std::vector<Node> nodes(known.nodes().begin(), known.nodes().end());
  for (Node& node : nodes) {
    node.mapped_name.clear();
    node.reported = {};
  }
  return Present(Fabric(std::move(nodes), {known.managers().begin(), known.managers().end()}));
}

bool LacksName(const Node& node, const NameMap& names) {
  const auto is_named = [&](const Port& port) { return names.contains(port.guid); };
  return node.mapped_name.empty() &&
         (names.contains(node.guid) || std::ranges::any_of(node.ports, is_named));
}

// The switches with a link that is up, but not yet Active at both ends.
std::vector<Guid> ActivatingSwitches(const Fabric& fabric) {
  std::set<Guid> switches;
  for (const Node& node : fabric.nodes()) {
    for (const Port& port : node.ports) {
      if (!port.LinkIsUp() || port.state == PortState::kActive) continue;
      const Guid near = node.IsSwitch() ? node.guid : port.peer->node;
      if (fabric.RowOf(near)) switches.insert(near);
    }
  }
  return {switches.begin(), switches.end()};
}

Clock::time_point DueAfter(const Pace& pace, std::uint64_t probes) {
  return Clock::now() + std::max<Clock::duration>(pace.shortest_round, pace.TimeFor(probes));
}

}  // namespace

FabricMonitor::FabricMonitor(const Settings& settings, NameMap names, StatusRegistry& registry,
                             Interrupted interrupted)
    : options_{.adapter = settings.adapter,
               .port = settings.port,
               .m_key = settings.m_key.secret,
               .window = settings.probe_window,
               .timeout = settings.probe_timeout,
               .retries = settings.probe_retries},
      mode_(settings.mode),
      probe_rate_(settings.probe_rate),
      names_(std::move(names)),
      registry_(registry),
      interrupted_(std::move(interrupted)),
      m_key_files_(settings, registry),
      health_(registry),
      subscription_(registry) {
  UpdateBudget();
}

void FabricMonitor::SetKnownFabric(const Fabric& known) {
  seen_ = std::make_shared<const Fabric>(AsSeen(known));
  subscription_.NoteSize(known);
  is_reachable_ = false;
  retry_at_ = {};
  port_silence_.reset();
}

void FabricMonitor::Unsubscribe() {
  if (prober_) prober_->Unsubscribe();
}

void FabricMonitor::ClosePort() {
  Unsubscribe();
  Close();
  sweeping_until_ = {};
  health_.Forget();
  registry_.SetProblems(StatusRegistry::Topic::kPort, {});
  registry_.SetNotes(StatusRegistry::Topic::kMKeys, {});
}

FabricMonitor::ProbeResult FabricMonitor::Probe(const SmEvents& events) {
  if (events.sweeping) sweeping_until_ = Clock::now() + (*events.sweeping ? kMaxSweepTime : 0s);
  result_ = {};
  if (recently_changed_.empty()) quiet_at_ = Clock::now();
  const bool has_events =
      events.IsUrgent() || events.addresses || events.snapshot || !events.disputed_ports.empty();

  const std::uint64_t timed_out_before = prober_ ? prober_->probes_timed_out() : 0;
  absl::Status status;
  if (!is_reachable_) {
    if (!IsDiscoveryDue() && !has_events) return {};
    status = Discover();
  } else if (has_events) {
    status = HandleSmEvents(events);
  } else if (const Check check = NextCheck(); Clock::now() >= check.due) {
    status = (this->*check.run)();
  }
  if (absl::IsCancelled(status)) status = absl::OkStatus();
  const std::uint64_t probes = probes_sent();
  registry_.Update([&](DaemonStatus& condition) {
    condition.probes_sent += probes - std::exchange(probes_counted_, probes);
  });
  registry_.SetProblem(StatusRegistry::Topic::kPort, ProblemKind::kNoFabricAccess, status);
  UpdateBudget();
  starvation_.Note(
      budget_.scans.probes_per_second > 0 && (audits_.has_backlog() || samples_.has_backlog()),
      Clock::now());
  if (!status.ok()) {
    NotePortFailure(prober_ && prober_->probes_timed_out() > timed_out_before);
    return {};
  }
  port_silence_.reset();
  NoteSilentSwitches();
  return result_;
}

// A notice is as urgent as a trap, but arrives through the prober itself.
bool FabricMonitor::HasUrgentWork() const { return interrupted_() || prober_->has_notices(); }

// Probes with a wrong M_Key are violations, so a lasting silence is tried less and less often. New
// keys end the pause.
bool FabricMonitor::IsDiscoveryDue() {
  const Clock::time_point now = Clock::now();
  if (now < retry_at_) return false;
  retry_at_ = now + kRetry;
  if (m_key_files_.Reload()) port_silence_.reset();
  return !port_silence_ || now >= port_silence_->next_try();
}

void FabricMonitor::NotePortFailure(bool has_timed_out) {
  Close();  // The adapter may return under another name, or another port may come up.
  const Clock::time_point now = Clock::now();
  retry_at_ = now + kRetry;
  const Clock::time_point since = port_silence_ ? port_silence_->since : now;
  port_silence_ = has_timed_out ? std::optional(Silence{since, now}) : std::nullopt;
}

void FabricMonitor::NoteSilentSwitches() {
  const SilentSwitches none;
  const SilentSwitches& now = prober_ ? prober_->SilentSwitchesIn(*seen_) : none;
  if (now.empty() && silent_.empty()) return;
  result_.swept |= mode_ == Mode::kObserve && now.size() < silent_.size();
  silent_ = now;
  registry_.SetProblems(StatusRegistry::Topic::kSilentSwitches, ProblemsOf(silent_, *seen_));
}

void FabricMonitor::Close() {
  prober_.reset();
  NoteSilentSwitches();
  probes_counted_ = 0;
  is_reachable_ = false;
  sweep_detector_ = {};
  subscription_.Reset();
}

absl::Status FabricMonitor::Discover() {
  if (!prober_) {
    ASSIGN_OR_RETURN(std::unique_ptr<MadTransport> transport, OpenUmad(options_));
    prober_ = std::make_unique<Prober>(std::move(transport), options_,
                                       [this] { return HasUrgentWork(); });
    prober_->SetMKeys(m_key_files_.keys());
  }
  absl::Status status =
      UpdateSeen(is_reachable_ ? prober_->RefreshAll(*seen_) : prober_->Discover(*seen_));
  result_.changed |= status.ok() && !is_reachable_;
  is_reachable_ = status.ok();
  return status;
}

// Handles traps, and the other SmEvents, by reading the switches and ports that they name.
absl::Status FabricMonitor::HandleSmEvents(const SmEvents& events) {
  std::set<Guid> switches = events.suspect;
  for (const Guid port : events.trapping_switches) {
    const EndPort* end = seen_->FindEndPort(port);
    if (!end) continue;
    switches.insert(end->id.node);
    NoteRecentChange(end->id.node);
  }
  if (events.addresses || events.snapshot) {
    std::ranges::copy(ActivatingSwitches(*seen_), std::inserter(switches, switches.end()));
  }
  // With so many switches to read, discover the whole fabric instead.
  if (switches.size() > std::max<std::size_t>(seen_->switches().size() / 2, 4)) return Discover();
  if (!switches.empty()) {
    const std::vector<Guid> to_refresh(switches.begin(), switches.end());
    RETURN_IF_ERROR(UpdateSeen(prober_->Refresh(*seen_, to_refresh)));
  }
  if (events.addresses) RETURN_IF_ERROR(CheckAddresses(*events.addresses));
  RETURN_IF_ERROR(RefreshEndPorts({events.disputed_ports.begin(), events.disputed_ports.end()}));
  if (events.snapshot) managers_due_ = {};
  return absl::OkStatus();
}

// The LIDs that OpenSM reports only say where to probe. The map holds what the ports answer.
absl::Status FabricMonitor::CheckAddresses(const std::vector<opensm::Address>& addresses) {
  std::vector<Guid> differing;
  for (const auto& [port, lid, lmc] : addresses) {
    const EndPort* end = seen_->FindEndPort(port);
    if (!end) return Discover();
    if (end->lid != lid || end->lmc != lmc) differing.push_back(port);
  }
  return RefreshEndPorts(std::move(differing));
}

absl::Status FabricMonitor::RefreshEndPorts(std::vector<Guid> ports) {
  std::erase_if(ports, [&](Guid port) { return seen_->FindEndPort(port) == nullptr; });
  return ports.empty() ? absl::OkStatus() : UpdateSeen(prober_->RefreshEndPorts(*seen_, ports));
}

void FabricMonitor::NoteRecentChange(Guid node) {
  RecentChange& recent = recently_changed_[node];
  recent = {Clock::now() + kRecentChangeWindow, recent.changes + 1};
}

void FabricMonitor::UpdateBudget() {
  const Clock::time_point now = Clock::now();
  const auto changes_often = [](const auto& entry) { return entry.second.changes >= kManyChanges; };
  budget_ =
      BudgetFor({.mode = mode_,
                 .counters_are_new = health_.is_catching_up(),
                 .has_change_signal = sweep_detector_.IsReliable(now) || subscription_.is_working(),
                 .is_sweeping = IsMasterBusy(),
                 .has_scan_backlog = scans_.has_backlog(),
                 .has_audit_backlog = audits_.has_backlog(),
                 .has_sample_backlog = samples_.has_backlog(),
                 .is_starved = starvation_.is_starved(),
                 .may_lose_traps = std::ranges::any_of(recently_changed_, changes_often)},
                probe_rate_);
  recent_polls_.SetPace(budget_.recent_polls);
  activation_scans_.SetPace(budget_.activation_scans);
  polls_.SetPace(budget_.polls);
  scans_.SetPace(budget_.scans);
  audits_.SetPace(budget_.audits);
  samples_.SetPace(budget_.samples);
  counters_.SetPace(budget_.counters);
}

FabricMonitor::Check FabricMonitor::NextCheck() const {
  const auto when = [](bool applies, Clock::time_point due) { return applies ? due : kNever; };
  const bool observes = mode_ == Mode::kObserve;
  // In route mode, counters wait while switches are changing, because a query that times out would
  // delay the next repair. The wait is limited, so that one flapping link cannot stop them for
  // ever.
  const Clock::time_point counters_due =
      observes || recently_changed_.empty()
          ? counters_.due()
          : std::max(counters_.due(), quiet_at_ + 2 * kRecentChangeWindow);
  Clock::time_point silent_due = kNever;
  for (const auto& [node, silence] : silent_) silent_due = std::min(silent_due, silence.next_try());
  return std::ranges::min(
      {Check{when(observes, subscription_.due()), &FabricMonitor::ReceiveTraps},
       Check{when(prober_->has_unfinished_work(), resume_at_), &FabricMonitor::Resume},
       Check{std::max(silent_due, silent_retried_at_ + kSilentRetry), &FabricMonitor::RetrySilent},
       Check{when(observes, activity_due_), &FabricMonitor::ReadActivity},
       Check{when(!recently_changed_.empty(), recent_polls_.due()),
             &FabricMonitor::PollRecentlyChanged},
       Check{when(!activating_switches_.empty(), activation_scans_.due()),
             &FabricMonitor::ScanActivating},
       Check{managers_due_, &FabricMonitor::ReadManagers},
       Check{polls_.due(), &FabricMonitor::Poll}, Check{scans_.due(), &FabricMonitor::Scan},
       // A sweep reads every port itself. Audits and counter reads would only slow it.
       Check{when(!IsSweeping(), audits_.due()), &FabricMonitor::Audit},
       Check{when(!IsSweeping(), counters_due), &FabricMonitor::ReadCounters}},
      {}, &Check::due);
}

absl::Status FabricMonitor::ReceiveTraps() {
  ASSIGN_OR_RETURN(const SmEvents events, subscription_.Poll(*prober_, *seen_));
  return HandleSmEvents(events);
}

absl::Status FabricMonitor::Resume() {
  ASSIGN_OR_RETURN(Fabric fabric, prober_->Resume(*seen_));
  resume_at_ = Clock::now();  // If work is left, the checks that are now overdue go first.
  return Accept(std::move(fabric), {});
}

absl::Status FabricMonitor::RetrySilent() {
  std::vector<Guid> due;
  for (const auto& [node, silence] : silent_) {
    if (Clock::now() >= silence.next_try()) due.push_back(node);
  }
  const absl::StatusOr<std::vector<Guid>> differing = prober_->Audit(*seen_, due, interrupted_);
  silent_retried_at_ = Clock::now();
  return FollowUp(differing);
}

absl::Status FabricMonitor::ReadActivity() {
  const absl::StatusOr<std::optional<std::uint32_t>> count = prober_->ReadActivity(*seen_);
  activity_due_ = DueAfter(budget_.activity, 1);
  if (!count.ok() || !*count) return count.status();
  using Event = SweepDetector::Event;
  const std::size_t switches = seen_->switches().size();
  const Event event = sweep_detector_.Note(**count, switches, Clock::now());
  if (event == Event::kNone) return absl::OkStatus();
  needs_quick_poll_ |= event == Event::kSweepBegan;
  if (event == Event::kSweepEnded || event == Event::kRestarted) subscription_.Renew();
  scans_.SetBacklog(switches);
  audits_.SetBacklog(switches);
  SampleAllTables();
  result_.swept = true;
  return absl::OkStatus();
}

absl::Status FabricMonitor::ReadManagers() {
  if (m_key_files_.Reload()) prober_->SetMKeys(m_key_files_.keys());
  const std::uint64_t before = probes_sent();
  absl::StatusOr<std::vector<SubnetManager>> managers = prober_->ReadManagers(*seen_);
  managers_due_ = DueAfter(budget_.managers, probes_sent() - before);
  if (!managers.ok() || std::ranges::equal(*managers, seen_->managers())) return managers.status();
  return UpdateSeen(Fabric({seen_->nodes().begin(), seen_->nodes().end()}, *std::move(managers)));
}

absl::Status FabricMonitor::PollRecentlyChanged() {
  std::erase_if(recently_changed_,
                [](const auto& entry) { return entry.second.until < Clock::now(); });
  const auto keys = std::views::keys(recently_changed_);
  const std::vector<Guid> switches(keys.begin(), keys.end());
  return RunTurn(recent_polls_, switches, [&](auto some) { return prober_->Poll(*seen_, some); });
}

absl::Status FabricMonitor::ScanActivating() {
  if (Clock::now() >= activating_until_) activating_switches_.clear();
  return RunTurn(activation_scans_, activating_switches_,
                 [&](auto some) { return prober_->Scan(*seen_, some); });
}

absl::Status FabricMonitor::Poll() {
  return RunTurn(polls_, seen_->switches(), [&](auto some) { return prober_->Poll(*seen_, some); });
}

absl::Status FabricMonitor::Scan() {
  // A sweep clears PortStateChange only after it has discovered the whole fabric. So a quick poll
  // of every switch at the start of a sweep usually finds the cause long before the scan would.
  if (may_poll_quickly_ && std::exchange(needs_quick_poll_, false)) {
    may_poll_quickly_ = false;
    const Clock::time_point start = Clock::now();
    const std::uint64_t before = probes_sent();
    const absl::StatusOr<std::vector<Guid>> differing = prober_->Poll(*seen_, seen_->switches());
    scans_.ChargeOtherWork(probes_sent() - before, start);
    return FollowUp(differing);
  }
  may_poll_quickly_ = true;
  return RunTurn(scans_, seen_->switches(), [&](auto some) { return prober_->Scan(*seen_, some); });
}

absl::Status FabricMonitor::Audit() {
  // Two adapters cabled back to back have no switch to audit.
  if (seen_->switches().empty()) RETURN_IF_ERROR(Discover());
  return RunTurn(audits_, seen_->switches(),
                 [&](auto some) { return prober_->Audit(*seen_, some, interrupted_); });
}

absl::Status FabricMonitor::ReadCounters() {
  health_.ReadCounters(counters_, *prober_, interrupted_);
  return absl::OkStatus();
}

absl::Status FabricMonitor::RunTurn(RoundRobin& schedule, std::span<const Guid> switches,
                                    const Compare& compare) {
  const std::uint64_t before = probes_sent();
  const absl::StatusOr<std::vector<Guid>> differing =
      compare(schedule.Next(switches, Clock::now()));
  schedule.RecordCost(probes_sent() - before);
  return FollowUp(differing);
}

// Refreshes the switches at which a background check has found a difference.
absl::Status FabricMonitor::FollowUp(const absl::StatusOr<std::vector<Guid>>& differing) {
  if (!differing.ok() || differing->empty()) return differing.status();
  ASSIGN_OR_RETURN(Fabric fabric, prober_->Refresh(*seen_, *differing));
  return Accept(std::move(fabric), *differing);
}

// Takes what a background check has found, at the switches `changed`.
absl::Status FabricMonitor::Accept(Fabric fabric, std::span<const Guid> changed) {
  using Kind = FabricChange::Kind;
  const std::vector<FabricChange> changes = Changes(*seen_, fabric);
  const auto count = [&](Kind kind) {
    return std::ranges::count(changes, kind, &FabricChange::kind);
  };
  // Ignore a sweep's own work until the sweep ends. It makes links Active one by one, and routes
  // would crowd onto the links that were seen first.
  const bool is_topology_change =
      count(Kind::kLinkActive) + count(Kind::kLidChanged) < std::ssize(changes);
  if (IsSweeping() && !is_topology_change) return absl::OkStatus();
  if (is_topology_change) {
    result_.unannounced = SwitchesWithChangedLinks(*seen_, fabric);
    // Such as a new rate, name or subnet manager.
    if (result_.unannounced.empty()) result_.unannounced.insert(changed.begin(), changed.end());
  }
  if (count(Kind::kLinkDown) + count(Kind::kLinkNew) > 0) subscription_.NoteUnannounced();
  for (const Guid node : changed) NoteRecentChange(node);
  return UpdateSeen(std::move(fabric));
}

absl::Status FabricMonitor::UpdateSeen(absl::StatusOr<Fabric> fabric) {
  if (!fabric.ok()) return fabric.status();
  // A node keeps its mapped name from pass to pass, so the fabric is copied only for a new node.
  const auto lacks_name = [&](const Node& node) { return LacksName(node, names_); };
  if (!names_.empty() && std::ranges::any_of(fabric->nodes(), lacks_name)) {
    fabric = WithNames(*fabric, names_);
  }
  if (*fabric != *seen_) {
    seen_ = std::make_shared<const Fabric>(*std::move(fabric));
    result_.changed = true;
    subscription_.NoteSize(*seen_);
    if (mode_ == Mode::kObserve) activating_switches_ = ActivatingSwitches(*seen_);
    activating_until_ = Clock::now() + kRecentChangeWindow;
  }
  health_.NoteFabric(seen_, prober_->duplicates());
  return absl::OkStatus();
}

std::vector<Table> FabricMonitor::ReadTables(std::span<const Guid> switches,
                                             std::vector<std::uint16_t> blocks) {
  MAPPERD_CHECK(prober_ != nullptr);
  std::vector<Table> tables = prober_->ReadTables(*seen_, switches, {.blocks = std::move(blocks)});
  NoteSilentSwitches();
  return tables;
}

Replies FabricMonitor::GetAttributes(std::span<const AttributeQuery> queries) {
  MAPPERD_CHECK(prober_ != nullptr);
  return prober_->GetAttributes(*seen_, queries, interrupted_);
}

Replies FabricMonitor::QuerySa(std::span<const Datagram> requests) {
  MAPPERD_CHECK(prober_ != nullptr);
  return prober_->QuerySa(requests, interrupted_);
}

void FabricMonitor::SampleAllTables() {
  samples_.SetBacklog(seen_->switches().size() * sampler_.rounds_for_all_blocks());
}

LftSample FabricMonitor::SampleTables(const Map& map) {
  const Clock::time_point now = Clock::now();
  if (!is_reachable_ || now < samples_.due()) return {};
  const std::uint64_t before = prober_->probes_sent();
  const TableOptions options{.blocks = sampler_.BlocksFor(map, samples_.rounds()),
                             .interrupted = interrupted_};
  const std::span<const Guid> some = samples_.Next(seen_->switches(), now);
  std::vector<Table> tables;
  if (!options.blocks.empty() && !IsSweeping()) tables = prober_->ReadTables(*seen_, some, options);
  samples_.RecordCost(std::max<std::uint64_t>(prober_->probes_sent() - before, some.size()));
  return some.empty() ? LftSample{.agrees = true} : sampler_.Compare(map, tables, options.blocks);
}

}  // namespace mapperd
