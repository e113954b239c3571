#include "mapperd/coordinator/lookout.h"

#include "fmt/core.h"
#include "mapperd/fabric/changes.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 1s;
constexpr auto kLongestSweep = 10min;  // One that is cut short reports no end.
constexpr auto kRestlessFor = 60s;
constexpr auto kManagersEvery = 1s;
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

bool HasLinkOnItsWayUp(const Node& node) {
  return std::ranges::any_of(node.ports, [](const Port& port) {
    return port.LinkIsUp() && port.state != PortState::kActive;
  });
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

// Traps tell of most changes in route mode, so its audit can be leisurely.
Lookout::Lookout(const Settings& settings, Board& board, Interrupted interrupted)
    : options_(OptionsOf(settings)),
      board_(board),
      interrupted_(std::move(interrupted)),

      restless_(0.2 * settings.probe_rate, 50ms),
      polls_(0.4 * settings.probe_rate, 250ms),
      audits_(0.25 * settings.probe_rate, settings.mode == Mode::kRoute ? 5s : 1s),
      samples_(0.15 * settings.probe_rate, 1s) {}

void Lookout::Expect(const Fabric& known) {
  seen_ = AsSeen(known);
  retry_at_ = {};
}

void Lookout::Rest() {
  prober_.reset();
  probes_counted_ = 0;
  in_sight_ = false;
  sweeping_until_ = {};
  board_.SetProblems(Board::Topic::kPort, {});
  board_.SetProblems(Board::Topic::kDuplicates, {});
}

Lookout::Sighting Lookout::Look(const News& news) {
  if (news.sweeping) sweeping_until_ = Clock::now() + (*news.sweeping ? kLongestSweep : 0s);
  changed_ = unannounced_ = false;
  const bool has_news = news.IsUrgent() || news.addresses || news.holding || !news.doubted.empty();

  if (!in_sight_ && !has_news && Clock::now() < retry_at_) return {};

  absl::Status status = !in_sight_ ? Discover() : has_news ? FollowNews(news) : CheckInBackground();
  if (absl::IsCancelled(status)) status = absl::OkStatus();
  const std::uint64_t probes = prober_ ? prober_->probes_sent() : 0;
  board_.Update([&](Condition& condition) {
    condition.probes_sent += probes - std::exchange(probes_counted_, probes);
  });
  board_.SetProblem(Board::Topic::kPort, status);
  if (!status.ok()) {
    // The adapter may come back under another name, or another may come up.
    prober_.reset();
    probes_counted_ = 0;
    in_sight_ = false;
    retry_at_ = Clock::now() + kRetry;
    return {};
  }
  return {changed_, unannounced_};
}

Clock::time_point Lookout::NextLook() const {
  if (!in_sight_) return retry_at_;
  const Clock::time_point next =
      std::min({polls_.due(), IsSweeping() ? kNever : audits_.due(), managers_due_});

  return restless_until_.empty() ? next : std::min(next, restless_.due());
}

absl::Status Lookout::Open() {
  absl::StatusOr<std::unique_ptr<Transport>> transport = OpenUmad(options_);
  if (!transport.ok()) return transport.status();
  prober_ = std::make_unique<Prober>(*std::move(transport), options_);
  return absl::OkStatus();
}

absl::Status Lookout::Discover() {
  absl::Status status = prober_ ? absl::OkStatus() : Open();
  if (status.ok()) status = Accept(prober_->Discover(seen_));
  changed_ |= status.ok() && !in_sight_;
  in_sight_ = status.ok();
  return status;
}

absl::Status Lookout::FollowNews(const News& news) {
  std::set<Guid> switches = news.suspect;
  for (const Guid port : news.trapped) {
    const EndPort* end = seen_.FindEndPort(port);
    if (!end) continue;
    switches.insert(end->id.node);
    restless_until_[end->id.node] = Clock::now() + kRestlessFor;
  }
  if (news.addresses || news.holding) {
    for (const Guid node : seen_.switches()) {
      if (HasLinkOnItsWayUp(*seen_.Find(node))) switches.insert(node);
    }
  }
  if (switches.size() > std::max<std::size_t>(seen_.switches().size() / 2, 4)) return Discover();
  absl::Status status =
      switches.empty()
          ? absl::OkStatus()
          : Accept(prober_->Refresh(seen_, std::vector(switches.begin(), switches.end())));
  if (status.ok() && news.addresses) status = FollowAddresses(*news.addresses);
  if (status.ok()) status = FollowDoubts(news.doubted);
  if (status.ok() && news.holding) managers_due_ = {};
  return status;
}

// OpenSM's word only says where to look: the map holds what the ports themselves answer.
absl::Status Lookout::FollowAddresses(const std::vector<opensm::Address>& addresses) {
  std::vector<Guid> differing;
  for (const auto& [port, lid, lmc] : addresses) {
    const EndPort* end = seen_.FindEndPort(port);
    if (!end) return Discover();
    if (end->lid != lid || end->lmc != lmc) differing.push_back(port);
  }
  return differing.empty() ? absl::OkStatus() : Accept(prober_->RefreshEndPorts(seen_, differing));
}

absl::Status Lookout::FollowDoubts(const std::set<Guid>& ports) {
  std::vector<Guid> present;
  std::ranges::copy_if(ports, std::back_inserter(present),
                       [&](Guid port) { return seen_.FindEndPort(port) != nullptr; });
  return present.empty() ? absl::OkStatus() : Accept(prober_->RefreshEndPorts(seen_, present));
}

absl::Status Lookout::CheckInBackground() {
  const Clock::time_point now = Clock::now();
  const auto take_turn = [&](Rota& rota, std::span<const Guid> switches, auto check) {
    const std::uint64_t before = prober_->probes_sent();
    const absl::StatusOr<std::vector<Guid>> differing = check(rota.Next(switches, now));
    rota.Spent(prober_->probes_sent() - before);

    if (!differing.ok() || differing->empty()) return differing.status();
    // A sweep makes links Active one by one, and routes would crowd onto the first that were seen.
    absl::StatusOr<Fabric> fabric = prober_->Refresh(seen_, *differing);
    const auto can_wait = [](const FabricChange& change) {
      return change.kind == FabricChange::Kind::kLinkActive ||
             change.kind == FabricChange::Kind::kLidChanged;
    };
    const bool is_news = fabric.ok() && !std::ranges::all_of(Changes(seen_, *fabric), can_wait);
    if (fabric.ok() && IsSweeping() && !is_news) return absl::OkStatus();
    // Asking for a sweep in the middle of one would start its discovery again.
    unannounced_ = is_news && !IsSweeping() && !interrupted_();
    for (const Guid node : *differing) restless_until_[node] = now + kRestlessFor;
    return Accept(std::move(fabric));
  };
  const auto poll = [&](std::span<const Guid> some) { return prober_->Poll(seen_, some); };

  std::erase_if(restless_until_, [&](const auto& entry) { return entry.second < now; });
  if (!restless_until_.empty() && now >= restless_.due()) {
    std::vector<Guid> switches;
    switches.reserve(restless_until_.size());
    for (const auto& [node, until] : restless_until_) switches.push_back(node);
    return take_turn(restless_, switches, poll);
  }

  if (now >= managers_due_) {
    managers_due_ = now + kManagersEvery;
    absl::StatusOr<std::vector<SubnetManager>> managers = prober_->ReadManagers(seen_);
    if (!managers.ok() || std::ranges::equal(*managers, seen_.managers())) return managers.status();
    return Accept(Fabric({seen_.nodes().begin(), seen_.nodes().end()}, *std::move(managers)));
  }
  if (now >= polls_.due()) return take_turn(polls_, seen_.switches(), poll);
  // A sweep reads every port itself, and the audit would only slow it.
  if (now < audits_.due() || IsSweeping()) return absl::OkStatus();
  // Two adapters back to back have no switch to audit.
  if (seen_.switches().empty()) {
    if (absl::Status status = Discover(); !status.ok()) return status;
  }
  return take_turn(audits_, seen_.switches(), [&](std::span<const Guid> some) {
    return prober_->Audit(seen_, some, interrupted_);
  });
}

absl::Status Lookout::Accept(absl::StatusOr<Fabric> fabric) {
  if (!fabric.ok()) return fabric.status();
  if (*fabric != seen_) {
    seen_ = *std::move(fabric);
    changed_ = true;
  }
  std::vector<std::string> problems;
  for (const Duplicate& duplicate : prober_->duplicates()) {
    problems.push_back(fmt::format(
        "the node behind {} has the GUID of another, {}, and is left out: give it one of its own",
        DisplayName(seen_, duplicate.behind), ToString(duplicate.node)));
  }
  board_.SetProblems(Board::Topic::kDuplicates, std::move(problems));
  return absl::OkStatus();
}

Routes Lookout::ReadRoutes(const Fabric& fabric) {
  return RoutesFromTables(fabric, prober_->ReadTables(seen_, seen_.switches()));
}

Lookout::Sample Lookout::SampleTables(const Map& map) {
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
  const std::span<const Guid> some = samples_.Next(seen_.switches(), now);
  std::vector<Table> tables;
  if (!options.blocks.empty() && !IsSweeping()) tables = prober_->ReadTables(seen_, some, options);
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
