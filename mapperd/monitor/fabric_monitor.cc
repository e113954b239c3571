#include "mapperd/monitor/fabric_monitor.h"

#include "core/fabric/changes.h"
#include "core/fabric/pruning.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 1s;
constexpr auto kLongestSweep = 10min;  // One that is cut short reports no end.
constexpr auto kRestlessFor = 60s;
constexpr int kManyChanges = 5;  // More than a reboot makes, and half of what mutes a switch.
constexpr std::size_t kBlocksInSample = 8;

ProbeOptions OptionsOf(const Settings& settings) {
  return {.adapter = settings.adapter,
          .port = settings.port,
          .m_key = settings.m_key.secret,
          .window = settings.probe_window,
          .timeout = settings.probe_timeout,
          .retries = settings.probe_retries};
}

// What a probe would have found: the name map may have changed since.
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

// Those with a link that is not Active at both its ends.
std::vector<Guid> RisingSwitches(const Fabric& fabric) {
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

// Absent ports' entries harm nobody, and are left out.
std::map<std::uint16_t, std::vector<std::pair<int, std::size_t>>> ColumnsByBlock(const Map& map) {
  std::map<std::uint16_t, std::vector<std::pair<int, std::size_t>>> columns;
  for (const EndPort& end : map.fabric.end_ports()) {
    const bool counts = end.present && IsUnicast(end.lid);
    const auto first = counts ? map.routing.routes.IndexOf({end.guid}) : std::nullopt;
    for (int offset = 0; first && offset < 1 << end.lmc; ++offset) {
      const int lid = Raw(end.lid) + offset;
      columns[lid / kLidsPerBlock].emplace_back(lid, *first + offset);
    }
  }
  return columns;
}

}  // namespace

FabricMonitor::FabricMonitor(const Settings& settings, NameMap names, StatusRegistry& registry,
                             Interrupted interrupted)
    : options_(OptionsOf(settings)),
      mode_(settings.mode),
      probe_rate_(settings.probe_rate),
      names_(std::move(names)),
      registry_(registry),
      interrupted_(std::move(interrupted)),
      health_(registry),
      subscription_(registry) {
  SetPaces();
}

void FabricMonitor::Expect(const Fabric& known) {
  seen_ = std::make_shared<const Fabric>(AsSeen(known));
  retry_at_ = {};
}

void FabricMonitor::Unsubscribe() {
  if (prober_) prober_->Unsubscribe();
}

void FabricMonitor::Rest() {
  Unsubscribe();
  Close();
  sweeping_until_ = {};
  health_.Forget();
  registry_.SetProblems(StatusRegistry::Topic::kPort, {});
}

FabricMonitor::Sighting FabricMonitor::Look(const SmEvents& news) {
  if (news.sweeping) sweeping_until_ = Clock::now() + (*news.sweeping ? kLongestSweep : 0s);
  sighting_ = {};
  if (restless_switches_.empty()) calm_at_ = Clock::now();
  const bool has_news = news.IsUrgent() || news.addresses || news.holding || !news.doubted.empty();

  absl::Status status;
  if (!in_sight_) {
    if (!has_news && Clock::now() < retry_at_) return {};
    status = Discover();
  } else if (has_news) {
    status = FollowNews(news);
  } else if (const Check check = NextCheck(); Clock::now() >= check.due) {
    status = (this->*check.run)();
  }
  if (absl::IsCancelled(status)) status = absl::OkStatus();
  const std::uint64_t probes = probes_sent();
  registry_.Update([&](DaemonStatus& condition) {
    condition.probes_sent += probes - std::exchange(probes_counted_, probes);
  });
  registry_.SetProblem(StatusRegistry::Topic::kPort, ProblemKind::kNoFabricAccess, status);
  SetPaces();
  starvation_.Note(paces_.scans.probes_per_second > 0 && (audits_.owes() || samples_.owes()),
                   Clock::now());
  if (status.ok()) return sighting_;
  Close();  // The adapter may come back under another name, or another may come up.
  retry_at_ = Clock::now() + kRetry;
  return {};
}

absl::Status FabricMonitor::Open() {
  absl::StatusOr<std::unique_ptr<Transport>> transport = OpenUmad(options_);
  if (!transport.ok()) return transport.status();
  prober_ = std::make_unique<Prober>(*std::move(transport), options_);
  return absl::OkStatus();
}

void FabricMonitor::Close() {
  prober_.reset();
  probes_counted_ = 0;
  in_sight_ = false;
  meter_ = {};
  subscription_.Reset();
}

absl::Status FabricMonitor::Discover() {
  absl::Status status = prober_ ? absl::OkStatus() : Open();
  if (status.ok()) status = Accept(prober_->Discover(*seen_));
  sighting_.changed |= status.ok() && !in_sight_;
  in_sight_ = status.ok();
  return status;
}

absl::Status FabricMonitor::FollowNews(const SmEvents& news) {
  std::set<Guid> switches = news.suspect;
  for (const Guid port : news.trapped) {
    const EndPort* end = seen_->FindEndPort(port);
    if (!end) continue;
    switches.insert(end->id.node);
    NoteRestless(end->id.node);
  }
  if (news.addresses || news.holding) {
    std::ranges::copy(RisingSwitches(*seen_), std::inserter(switches, switches.end()));
  }
  if (switches.size() > std::max<std::size_t>(seen_->switches().size() / 2, 4)) return Discover();
  absl::Status status =
      switches.empty()
          ? absl::OkStatus()
          : Accept(prober_->Refresh(*seen_, std::vector(switches.begin(), switches.end())));
  if (status.ok() && news.addresses) status = FollowAddresses(*news.addresses);
  if (status.ok()) status = FollowDoubts(news.doubted);
  if (status.ok() && news.holding) managers_due_ = {};
  return status;
}

// OpenSM's word only says where to look: the map holds what the ports themselves answer.
absl::Status FabricMonitor::FollowAddresses(const std::vector<opensm::Address>& addresses) {
  std::vector<Guid> differing;
  for (const auto& [port, lid, lmc] : addresses) {
    const EndPort* end = seen_->FindEndPort(port);
    if (!end) return Discover();
    if (end->lid != lid || end->lmc != lmc) differing.push_back(port);
  }
  return differing.empty() ? absl::OkStatus() : Accept(prober_->RefreshEndPorts(*seen_, differing));
}

absl::Status FabricMonitor::FollowDoubts(const std::set<Guid>& ports) {
  std::vector<Guid> present;
  std::ranges::copy_if(ports, std::back_inserter(present),
                       [&](Guid port) { return seen_->FindEndPort(port) != nullptr; });
  return present.empty() ? absl::OkStatus() : Accept(prober_->RefreshEndPorts(*seen_, present));
}

void FabricMonitor::NoteRestless(Guid node) {
  Restless& restless = restless_switches_[node];
  restless = {Clock::now() + kRestlessFor, restless.changes + 1};
}

void FabricMonitor::SetPaces() {
  const Clock::time_point now = Clock::now();
  const auto changes_often = [](const auto& entry) { return entry.second.changes >= kManyChanges; };
  paces_ = PacesFor({.mode = mode_,
                     .counters_are_new = health_.is_catching_up(),
                     .is_warned = meter_.IsLegible(now) || subscription_.is_proven(),
                     .is_sweeping = IsMasterAtWork(),
                     .owes_scan = scans_.owes(),
                     .owes_audit = audits_.owes(),
                     .owes_samples = samples_.owes(),
                     .is_starved = starvation_.is_long(),
                     .may_be_muted = std::ranges::any_of(restless_switches_, changes_often)},
                    probe_rate_);
  restless_.SetPace(paces_.restless);
  rising_.SetPace(paces_.rising);
  polls_.SetPace(paces_.polls);
  scans_.SetPace(paces_.scans);
  audits_.SetPace(paces_.audits);
  samples_.SetPace(paces_.samples);
  counters_.SetPace(paces_.counters);
}

FabricMonitor::Check FabricMonitor::NextCheck() const {
  const auto when = [](bool applies, Clock::time_point due) { return applies ? due : kNever; };
  const bool observes = mode_ == Mode::kObserve;
  // A silent counter would hold up the next repair. But a link that flaps on must not stop them
  // all.
  const Clock::time_point counters_due =
      observes || restless_switches_.empty()
          ? counters_.due()
          : std::max(counters_.due(), calm_at_ + 2 * kRestlessFor);
  return std::ranges::min(
      {Check{when(observes, subscription_.due()), &FabricMonitor::AttendToNotices},
       Check{when(observes, activity_due_), &FabricMonitor::ReadActivity},
       Check{when(!restless_switches_.empty(), restless_.due()), &FabricMonitor::PollRestless},
       Check{when(!rising_switches_.empty(), rising_.due()), &FabricMonitor::ScanRising},
       Check{managers_due_, &FabricMonitor::ReadManagers},
       Check{polls_.due(), &FabricMonitor::Poll}, Check{scans_.due(), &FabricMonitor::Scan},
       // A sweep reads every port itself, and these two would only slow it.
       Check{when(!IsSweeping(), audits_.due()), &FabricMonitor::Audit},
       Check{when(!IsSweeping(), counters_due), &FabricMonitor::ReadCounters}},
      {}, &Check::due);
}

absl::Status FabricMonitor::AttendToNotices() {
  const absl::StatusOr<SmEvents> news = subscription_.Attend(*prober_, *seen_);
  return news.ok() ? FollowNews(*news) : news.status();
}

absl::Status FabricMonitor::ReadActivity() {
  const absl::StatusOr<std::optional<std::uint32_t>> count = prober_->ReadActivity(*seen_);
  activity_due_ = DueAfter(paces_.activity, 1);
  if (!count.ok() || !*count) return count.status();
  using Event = SweepMeter::Event;
  const std::size_t switches = seen_->switches().size();
  const Event event = meter_.Note(**count, switches, Clock::now());
  if (event == Event::kNone) return absl::OkStatus();
  owes_quick_poll_ |= event == Event::kSweepBegan;
  if (event == Event::kSweepEnded || event == Event::kRestarted) subscription_.Renew();
  scans_.Owe(switches);
  audits_.Owe(switches);
  SampleAllTables();
  sighting_.swept = true;
  return absl::OkStatus();
}

absl::Status FabricMonitor::ReadManagers() {
  const std::uint64_t before = probes_sent();
  absl::StatusOr<std::vector<SubnetManager>> managers = prober_->ReadManagers(*seen_);
  managers_due_ = DueAfter(paces_.managers, probes_sent() - before);
  if (!managers.ok() || std::ranges::equal(*managers, seen_->managers())) return managers.status();
  return Accept(Fabric({seen_->nodes().begin(), seen_->nodes().end()}, *std::move(managers)));
}

absl::Status FabricMonitor::PollRestless() {
  std::erase_if(restless_switches_,
                [](const auto& entry) { return entry.second.until < Clock::now(); });
  std::vector<Guid> switches;
  switches.reserve(restless_switches_.size());
  for (const auto& [node, unused] : restless_switches_) switches.push_back(node);
  return TakeTurn(restless_, switches, [&](auto some) { return prober_->Poll(*seen_, some); });
}

absl::Status FabricMonitor::ScanRising() {
  if (Clock::now() >= rising_until_) rising_switches_.clear();
  return TakeTurn(rising_, rising_switches_,
                  [&](auto some) { return prober_->Scan(*seen_, some); });
}

absl::Status FabricMonitor::Poll() {
  return TakeTurn(polls_, seen_->switches(),
                  [&](auto some) { return prober_->Poll(*seen_, some); });
}

absl::Status FabricMonitor::Scan() {
  // A sweep clears PortStateChange only when it has been round the whole fabric, so a poll of every
  // switch at its start mostly finds the cause long before the scan would.
  if (may_poll_quickly_ && std::exchange(owes_quick_poll_, false)) {
    may_poll_quickly_ = false;
    const Clock::time_point start = Clock::now();
    const std::uint64_t before = probes_sent();
    const absl::StatusOr<std::vector<Guid>> differing = prober_->Poll(*seen_, seen_->switches());
    scans_.Yield(probes_sent() - before, start);
    return FollowUp(differing);
  }
  may_poll_quickly_ = true;
  return TakeTurn(scans_, seen_->switches(),
                  [&](auto some) { return prober_->Scan(*seen_, some); });
}

absl::Status FabricMonitor::Audit() {
  // Two adapters back to back have no switch to audit.
  if (seen_->switches().empty()) {
    if (absl::Status status = Discover(); !status.ok()) return status;
  }
  return TakeTurn(audits_, seen_->switches(),
                  [&](auto some) { return prober_->Audit(*seen_, some, interrupted_); });
}

absl::Status FabricMonitor::ReadCounters() {
  health_.TakeTurn(counters_, *prober_, interrupted_);
  return absl::OkStatus();
}

absl::Status FabricMonitor::TakeTurn(RoundRobin& rota, std::span<const Guid> switches,
                                     const Compare& compare) {
  const std::uint64_t before = probes_sent();
  const absl::StatusOr<std::vector<Guid>> differing = compare(rota.Next(switches, Clock::now()));
  rota.Spent(probes_sent() - before);
  return FollowUp(differing);
}

absl::Status FabricMonitor::FollowUp(const absl::StatusOr<std::vector<Guid>>& differing) {
  if (!differing.ok() || differing->empty()) return differing.status();
  absl::StatusOr<Fabric> fabric = prober_->Refresh(*seen_, *differing);
  if (!fabric.ok()) return fabric.status();
  using Kind = FabricChange::Kind;
  const std::vector<FabricChange> changes = Changes(*seen_, *fabric);
  // A sweep makes links Active one by one, and routes would crowd onto the first that were seen.
  const bool is_news = !std::ranges::all_of(changes, [](const FabricChange& change) {
    return change.kind == Kind::kLinkActive || change.kind == Kind::kLidChanged;
  });
  if (IsSweeping() && !is_news) return absl::OkStatus();
  // Asking for a sweep in the middle of one would start its discovery again.
  sighting_.unannounced = is_news && !IsSweeping() && !interrupted_();
  if (std::ranges::any_of(changes, [](const FabricChange& change) {
        return change.kind == Kind::kLinkDown || change.kind == Kind::kLinkNew;
      })) {
    subscription_.NoteUnannounced();
  }
  for (const Guid node : *differing) NoteRestless(node);
  return Accept(std::move(fabric));
}

absl::Status FabricMonitor::Accept(absl::StatusOr<Fabric> fabric) {
  if (!fabric.ok()) return fabric.status();
  // A node keeps its name from one survey to the next, so only a new one costs a copy.
  const auto lacks_name = [&](const Node& node) { return LacksName(node, names_); };
  if (!names_.empty() && std::ranges::any_of(fabric->nodes(), lacks_name)) {
    fabric = WithNames(*fabric, names_);
  }
  if (*fabric != *seen_) {
    seen_ = std::make_shared<const Fabric>(*std::move(fabric));
    sighting_.changed = true;
    if (mode_ == Mode::kObserve) rising_switches_ = RisingSwitches(*seen_);
    rising_until_ = Clock::now() + kRestlessFor;
  }
  health_.See(seen_, prober_->duplicates());
  return absl::OkStatus();
}

std::vector<Table> FabricMonitor::ReadTables(std::span<const Guid> switches,
                                             std::vector<std::uint16_t> blocks) {
  return prober_->ReadTables(*seen_, switches, {.blocks = std::move(blocks)});
}

void FabricMonitor::SampleAllTables() {
  samples_.Owe(seen_->switches().size() * (columns_by_block_.size() / kBlocksInSample + 1));
}

FabricMonitor::Sample FabricMonitor::SampleTables(const Map& map) {
  const Clock::time_point now = Clock::now();
  if (!in_sight_ || now < samples_.due()) return {};
  const std::uint64_t before = prober_->probes_sent();
  const Routes& routes = map.routing.routes;
  if (std::exchange(indexed_, map.epoch) != map.epoch) columns_by_block_ = ColumnsByBlock(map);
  auto& columns = columns_by_block_;

  // Each round reads the next few blocks of every switch.
  TableOptions options{.interrupted = interrupted_};
  const std::size_t samples = columns.size() / kBlocksInSample + 1;
  std::size_t position = 0;
  for (const auto& [block, unused] : columns) {
    if (position++ % samples == samples_.rounds() % samples) options.blocks.push_back(block);
  }
  const std::span<const Guid> some = samples_.Next(seen_->switches(), now);
  std::vector<Table> tables;
  if (!options.blocks.empty() && !IsSweeping()) tables = prober_->ReadTables(*seen_, some, options);
  Sample sample{.agrees = some.empty()};
  for (const Table& table : tables) {
    const std::optional<Row> row = map.fabric.RowOf(table.node);
    if (!row || !table.complete) continue;
    const auto differs = [&](const std::pair<int, std::size_t>& entry) {
      const auto [lid, column] = entry;
      const bool is_beyond = std::cmp_greater_equal(lid, table.by_lid.size());
      sample.is_cut_short |= is_beyond;
      const PortNum held = is_beyond ? kNoRoute : table.by_lid[lid];
      return held != (*routes.columns[column])[*row];
    };
    const auto has_drifted = [&](std::uint16_t block) {
      return std::ranges::any_of(columns[block], differs);
    };
    sample.agrees = true;
    if (std::ranges::none_of(options.blocks, has_drifted)) continue;
    // Where one block has drifted the others may have: a switch can lose its whole table.
    for (const auto& [block, unused] : columns) sample.differing[table.node].push_back(block);
  }
  samples_.Spent(std::max<std::uint64_t>(prober_->probes_sent() - before, some.size()));
  sample.agrees &= sample.differing.empty();
  return sample;
}

}  // namespace mapperd
