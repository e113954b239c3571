#include "mapperd/coordinator/coordinator.h"

#include <future>

#include "common/base/threads.h"
#include "core/commit/debouncer.h"
#include "core/commit/decide.h"
#include "core/commit/map_problems.h"
#include "core/fabric/changes.h"
#include "fmt/core.h"
#include "mapperd/coordinator/committer.h"
#include "mapperd/coordinator/map_builder.h"
#include "mapperd/coordinator/route_updater.h"
#include "mapperd/monitor/disputed_ports.h"
#include "mapperd/monitor/lft_reader.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// After a commit that failed. Each try is a round that wakes every node, so the wait grows.
constexpr Clock::duration kFirstRetry = 1s;
constexpr Clock::duration kLastRetry = 8s;
constexpr auto kQuiet = 250ms;       // Work that can wait starts this long after the last change.
constexpr auto kForgetEvery = 1min;  // At most this late, an absent node is forgotten.
constexpr auto kLongestWork = 10min;
constexpr int kTriesAside = 3;

// An admin's change, for the coordinator's thread.
struct Request {
  // Given the latest map. Aborted if it was made for another.
  std::function<absl::StatusOr<Decision>(const Map&)> decide;
  Stopwatch stopwatch;
  std::promise<absl::StatusOr<ChangeOutcome>> answer;
};

struct Followed {
  Coordinator::MapReader read;
  bool is_installed = false;
};

struct Mail {
  SmEvents news;
  std::vector<Request> requests;
  std::optional<std::shared_ptr<Store>> store;
  std::optional<Followed> followed;
  std::optional<bool> is_beside_master;
  std::pair<Epoch, Time> floor;
  std::size_t reports = 0;
  std::map<Guid, PortObservation> sightings;
};

class FabricCoordinator final : public Coordinator {
 public:
  explicit FabricCoordinator(Parts parts)
      : settings_(parts.settings),
        history_(std::move(parts.history)),
        registry_(parts.registry),
        monitor_(settings_, std::move(parts.names), registry_, [this] { return HasUrgentNews(); }) {
    if (settings_.mode == Mode::kRoute) {
      route_updater_.emplace(settings_.hold_down, monitor_, registry_);
    } else {
      lft_reader_.emplace(monitor_, verifier_);
    }
  }

  void Start(Quorum& quorum, Installer& installer,
             std::function<void(InstallRequest)> activate) override {
    quorum_ = &quorum;
    installer_ = &installer;
    committer_.emplace(Committer::Parts{settings_, registry_, quorum, installer, verifier_,
                                        std::move(activate), [this] { return HasUrgentNews(); }});
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  }

  void Stop() override {
    thread_ = {};
    mailbox_.Post([&](Mail& mail) {
      stopped_ = true;
      for (Request& request : std::exchange(mail.requests, {})) request.answer.set_value(Stopped());
    });
  }

  void Lead(std::shared_ptr<Store> store) override {
    mailbox_.Post([&](Mail& mail) { mail.store = std::move(store); });
  }
  void Follow(MapReader read, bool is_installed) override {
    mailbox_.Post([&](Mail& mail) { mail.followed = {std::move(read), is_installed}; });
  }
  void SetBesideMaster(bool is_beside) override {
    mailbox_.Post([&](Mail& mail) { mail.is_beside_master = is_beside; });
  }
  void SetFloor(Epoch epoch, Time changed_at) override {
    mailbox_.Post([&](Mail& mail) { mail.floor = std::max(mail.floor, {epoch, changed_at}); });
  }
  void Tell(std::size_t reports, const std::vector<PortObservation>& sightings) override {
    mailbox_.Post([&](Mail& mail) {
      mail.reports += reports;
      for (const PortObservation& sighting : sightings) mail.sightings[sighting.port] = sighting;
    });
  }
  void Tell(SmEvents news) override {
    mailbox_.Post([&](Mail& mail) { mail.news.Merge(std::move(news)); });
  }

  // Decides on the caller's thread, so that repairs go on meanwhile. Only if they overtake it again
  // and again does the coordinator's own thread decide.
  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) override {
    Stopwatch stopwatch;
    const absl::StatusOr<std::vector<Routing>> wanted = WantedBy(change);
    if (!wanted.ok()) return wanted.status();
    const auto decide = [&](const Map& map) { return Decide(map, change, *wanted, OnAllCores); };
    for (int attempt = 0; attempt < kTriesAside; ++attempt) {
      const std::shared_ptr<const Map> base = Latest();
      absl::StatusOr<Decision> decision = decide(*base);
      if (!decision.ok()) return decision.status();
      if (change.dry_run) return decision->outcome;
      absl::StatusOr<ChangeOutcome> outcome = Submit(
          {[&](const Map& map) {
             return &map == base.get() ? std::move(decision) : absl::AbortedError("overtaken");
           },
           stopwatch});
      if (!absl::IsAborted(outcome.status())) return outcome;
    }
    return Submit({decide, stopwatch});
  }

  bool IsStuck() const override { return Clock::now() - kLongestWork > busy_since_.load(); }
  std::shared_ptr<const Map> Latest() const override { return committer_->Latest(); }

 private:
  bool HasUrgentNews() const {
    return mailbox_.Peek([](const Mail& mail) { return mail.news.IsUrgent(); });
  }

  static absl::Status Stopped() { return absl::UnavailableError("the daemon is stopping"); }

  absl::StatusOr<std::vector<Routing>> WantedBy(const AdminChange& change) {
    if (!route_updater_) {
      return absl::FailedPreconditionError(
          "the daemon only observes, and changes no route: that needs mode = \"route\"");
    }
    const std::shared_ptr<const Map> map = Latest();
    if (map->mode != Mode::kRoute || map->fabric.nodes().empty()) {
      return absl::UnavailableError("there are no routes yet: see `mapctl status`");
    }
    if (change.kind == AdminChange::Kind::kRebalance) return FreshRoutings(*map, OnAllCores);
    if (change.kind != AdminChange::Kind::kRollback) return std::vector<Routing>();
    absl::StatusOr<Map> old = history_->MapAt(change.epoch);
    if (!old.ok()) return old.status();
    if (IsBlank(old->routing.routes)) {
      return absl::FailedPreconditionError(
          fmt::format("epoch {} has no routes", Raw(change.epoch)));
    }
    if (old->mode != Mode::kRoute) {
      old->routing.homes = old->routing.routes.columns;
      old->routing.fit = Routing::Fit::kInherited;
    }
    return std::vector{std::move(old->routing)};
  }

  absl::StatusOr<ChangeOutcome> Submit(Request request) {
    std::future<absl::StatusOr<ChangeOutcome>> answer = request.answer.get_future();
    mailbox_.Post([&](Mail& mail) {
      stopped_ ? request.answer.set_value(Stopped()) : mail.requests.push_back(std::move(request));
    });
    return answer.get();
  }

  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      busy_since_ = kNever;
      Mail mail = mailbox_.Take(stop, NextDuty());
      busy_since_ = Clock::now();
      TakeOffice(mail);
      Stopwatch stopwatch;
      if (is_active_) Watch(mail, stopwatch);
      if (mail.news.waiting_sweep) installer_->ReleaseSweep(*mail.news.waiting_sweep);
      for (Request& request : mail.requests) request.answer.set_value(Grant(request));
      monitor_.PostHealth();
      if (IsInSync() && !mail.news.IsUrgent()) DoChores();
    }
    monitor_.Unsubscribe();
  }

  // Follows changes in what this node is: leader or not, and beside the master or not.
  void TakeOffice(Mail& mail) {
    bool has_new_base = false;
    if (mail.store) {
      is_leading_ = *mail.store != nullptr;
      committer_->SetStore(*std::move(mail.store));
    }
    if (mail.is_beside_master == false) committer_->SetBesideMaster(false);
    if (mail.followed) followed_ = std::move(mail.followed);
    if (followed_ && committer_->Follows()) {
      const auto map = followed_->read();
      has_new_base = map.ok() && committer_->Follow(*map, followed_->is_installed);
      followed_.reset();
    }
    if (mail.is_beside_master == true) committer_->SetBesideMaster(true);
    if (mail.is_beside_master == false) map_builder_.SetRules(nullptr);
    if (mail.is_beside_master == false || mail.store) map_builder_.Extend();
    if (mail.news.rules) map_builder_.SetRules(mail.news.rules);
    if (mail.news.holding) committer_->SetHolding(*mail.news.holding);
    committer_->SetFloor(mail.floor.first, mail.floor.second);
    const bool could_commit = committer_->store() != nullptr;
    // Asking a store that has just failed may take a second, which a fault should not wait for.
    if (!mail.news.IsUrgent() || !monitor_.seen()) has_new_base |= committer_->LoadIfDue();

    if (committer_->store()) followed_.reset();

    const CommitState& custody = committer_->custody();
    const bool was_active = std::exchange(is_active_, is_leading_ || custody.is_beside_master());
    if (is_active_ && route_updater_ && (has_new_base || !was_active)) {
      route_updater_->Restart(custody.base());
      awaits_first_plugin_ = false;  // Another daemon, or an earlier run, may have had one.
    }
    if (is_active_ && !was_active) monitor_.Expect(custody.base()->fabric);
    if (was_active && !is_active_) {
      monitor_.Rest();
      manager_watch_ = {};
      registry_.SetProblems(StatusRegistry::Topic::kManager, {});
      registry_.SetProblems(StatusRegistry::Topic::kAdaptive, {});
      registry_.SetNotes(StatusRegistry::Topic::kAdaptive, {});
      if (lft_reader_) lft_reader_.emplace(monitor_, verifier_);  // Its tables will be old.
      if (route_updater_) route_updater_->WithdrawAdvice();
    }
    if (has_new_base || mail.store || mail.is_beside_master || mail.news.holding ||
        could_commit != (committer_->store() != nullptr)) {
      follow_at_ = Clock::now();
      if (lft_reader_) lft_reader_->ExpectNewTables();
    }
  }

  void Watch(Mail& mail, Stopwatch& stopwatch) {
    disputed_ports_.Add(std::move(mail.sightings));
    const bool was_objected_to = !disputed_ports_.disputed().empty();
    if (monitor_.seen() && Clock::now() >= disputed_ports_.due()) {
      disputed_ports_.Raise(committer_->custody().base()->fabric, *monitor_.seen(), mail.news);
    }
    const FabricMonitor::Sighting sighting = monitor_.Look(mail.news);
    if (sighting.changed || mail.news.rules) follow_at_ = Clock::now();
    if ((sighting.changed || sighting.swept) && lft_reader_) lft_reader_->ExpectNewTables();
    if (sighting.changed || mail.reports > 0) {
      debouncer_.Add(mail.reports + sighting.changed, Clock::now());
    }
    // An objection that the probe bears out goes into the map before the next proposal.
    if (sighting.changed && was_objected_to) debouncer_.Clear();
    if (!monitor_.seen()) return;
    if (Clock::now() >= NextFollow()) FollowFabric(stopwatch, mail.news.waiting_sweep);
    if (sighting.unannounced) installer_->RequestSweep();
  }

  // Whether the committed map has the routes of the fabric as it is.
  bool IsInSync() const { return committer_->store() && monitor_.seen() != nullptr && in_sync_; }

  Clock::time_point NextFollow() const {
    if (!IsInSync()) return follow_at_;
    return std::min(
        {follow_at_, debouncer_.due(), lft_reader_ ? kNever : route_updater_->NextRelease()});
  }

  Clock::time_point NextTidy() const {
    return !lft_reader_ && tidy_at_ == kNever ? route_updater_->NextTidy() : tidy_at_;
  }

  Clock::time_point NextDuty() const {
    if (!is_active_) return kNever;
    const Clock::time_point next = std::min(committer_->NextLoad(), monitor_.NextLook());
    if (!monitor_.seen()) return next;
    const Clock::time_point chores =
        IsInSync() ? std::min({NextTidy(), monitor_.NextSample(),
                               lft_reader_ ? lft_reader_->NextLook() : kNever})
                   : kNever;
    return std::min({next, NextFollow(), disputed_ports_.due(), chores});
  }

  // Whether the switches' routes are somebody else's, whatever maps have been committed.
  bool HasYetToTakeOver(const Map& base) const {
    if (awaits_first_plugin_) return true;
    if (!committer_->held()) return false;
    const std::shared_ptr<Map> next = Draft(base, base.policy, Mode::kRoute);
    return route_updater_->WouldTakeOver(base, *committer_->held(), committer_->store(),
                                         std::move(*next));
  }

  // Route mode only observes, for as long as taking over would undo adaptive routing unasked. While
  // the switches hold its own routes, nobody else would repair them.
  void HeedAdaptiveRouting() {
    const Fabric& seen = *monitor_.seen();
    const std::shared_ptr<const Map>& base = committer_->custody().base();
    const std::vector<Guid> adaptive = AdaptiveSwitches(seen);
    awaits_first_plugin_ |= !HasOwnRoutes(*base);
    const bool declines = route_updater_ && !adaptive.empty() && !settings_.take_over_adaptive &&
                          HasYetToTakeOver(*base);
    if (!declines && committer_->custody().is_beside_master()) awaits_first_plugin_ = false;
    if (declines && !lft_reader_) lft_reader_.emplace(monitor_, verifier_);
    if (!declines && lft_reader_ && route_updater_) {
      lft_reader_.reset();
      route_updater_->Restart(base);
    }
    using Lines = std::vector<std::string>;
    registry_.SetProblems(
        StatusRegistry::Topic::kAdaptive,
        declines ? std::vector{ProblemOfAdaptive(seen, adaptive)} : std::vector<Problem>());
    registry_.SetNotes(StatusRegistry::Topic::kAdaptive,
                       adaptive.empty() ? Lines() : Lines{NoteOfAdaptive(seen, adaptive)});
  }

  std::shared_ptr<Map> Draft(const Map& base, const Policy& policy, Mode mode) const {
    std::shared_ptr<Map> next = map_builder_.Observed(base, *monitor_.seen(), quorum_->Reports());
    if (mode == Mode::kRoute) {
      map_builder_.MakeRouted(base, policy, committer_->custody().is_beside_master(), *next);
    }
    return next;
  }

  // Brings the map in line with what the lookout sees, or failing that, the switches alone.
  void FollowFabric(Stopwatch& stopwatch, std::optional<std::uint64_t>& waiting_sweep) {
    const CommitState& custody = committer_->custody();
    follow_at_ = kNever;
    HeedAdaptiveRouting();
    if (committer_->store()) {
      const absl::Status status = Propose(stopwatch, waiting_sweep);
      if (absl::IsCancelled(status)) {
        follow_at_ = Clock::now();
        return;
      }
      in_sync_ = status.ok();
      follow_at_ = Clock::now() + (in_sync_ ? Clock::duration(kForgetEvery) : retry_after_);
      retry_after_ = in_sync_ ? kFirstRetry : std::min(2 * retry_after_, kLastRetry);
      if (in_sync_) return;
    }
    in_sync_ = false;
    if (lft_reader_) return;
    if (!custody.MayActAlone(Clock::now())) {
      follow_at_ = std::min(follow_at_, custody.alone_from());
      return;
    }
    const std::shared_ptr<const Map> base = custody.base();
    const std::shared_ptr<Map> next = Draft(*base, base->policy, Mode::kRoute);
    std::string cause = Summarize(base->fabric, next->fabric);
    route_updater_->Fill(*base, committer_->held(), nullptr, next, cause);
    committer_->ActAlone(*next, cause);
  }

  absl::Status Propose(Stopwatch& stopwatch, std::optional<std::uint64_t>& waiting_sweep) {
    const std::shared_ptr<const Map> base = committer_->custody().base();
    const Map& committed = *committer_->custody().committed();
    const std::shared_ptr<Map> draft =
        Draft(*base, committed.policy, lft_reader_ ? Mode::kObserve : Mode::kRoute);
    const Map& next = *draft;
    EpochRecord record{.cause = CauseOf(committed, next)};
    stopwatch.Lap(StepKind::kProbe, record);
    registry_.SetProblems(StatusRegistry::Topic::kManager,
                          manager_watch_.Problems(next.fabric, Clock::now()));
    if (lft_reader_) {
      lft_reader_->Fill(*base, *draft, record.cause);
    } else {
      route_updater_->Fill(*base, committer_->held(), committer_->store(), draft, record.cause);
    }
    stopwatch.Lap(StepKind::kRoute, record);

    // A host's reboot writes nothing, so OpenSM need not wait for its commit.
    const bool keeps_routes = next.routing.routes == base->routing.routes;
    if (waiting_sweep && keeps_routes) {
      installer_->ReleaseSweep(*std::exchange(waiting_sweep, std::nullopt));
    }
    const bool can_wait = keeps_routes && in_sync_ && committer_->is_settled() &&
                          next.holds == base->holds && next.routing == base->routing;
    if (can_wait && debouncer_.due() != kNever && Clock::now() < debouncer_.due()) {
      return absl::OkStatus();
    }
    // No job can use such a host, and the sweep is about to change it again.
    const auto awaits_sweep = [&] {
      return lft_reader_ ? OnlyAwaitsRoutes(base->fabric, next)
                         : monitor_.IsSweeping() && OnlyAwaitsActivation(base->fabric, next.fabric);
    };
    if (can_wait && awaits_sweep() && debouncer_.Postpone(Clock::now())) return absl::OkStatus();
    absl::Status status = Commit(draft, std::move(record), stopwatch);
    if (!absl::IsCancelled(status)) debouncer_.Clear();
    return status;
  }

  absl::Status Commit(const std::shared_ptr<Map>& next, EpochRecord record, Stopwatch& stopwatch) {
    const std::shared_ptr<const Map> before = committer_->custody().committed();
    const bool was_settled = committer_->is_settled();
    absl::Status status =
        committer_->Commit(next, std::move(record), stopwatch, disputed_ports_.disputed());
    if (status.ok() && (!was_settled || committer_->custody().committed() != before)) {
      tidy_at_ = Clock::now() + kQuiet;
    }
    return status;
  }

  absl::StatusOr<ChangeOutcome> Grant(Request& request) {
    if (!IsInSync()) {
      return absl::UnavailableError("the map is behind the fabric: see `mapctl status`");
    }
    const std::shared_ptr<const Map> map = committer_->custody().committed();
    absl::StatusOr<Decision> decision = request.decide(*map);
    if (!decision.ok()) return decision.status();
    EpochRecord record{.cause = decision->cause};
    request.stopwatch.Lap(StepKind::kRoute, record);
    const bool has_new_homes = decision->next.routing.homes != map->routing.homes;
    if (has_new_homes && !settings_.etcd.empty() && !committer_->custody().is_beside_master()) {
      return absl::UnavailableError(
          "no candidate beside the master OpenSM leads, so nothing could install those routes");
    }
    absl::Status status =
        Commit(std::make_shared<Map>(std::move(decision->next)), record, request.stopwatch);
    if (absl::IsCancelled(status)) {
      return absl::AbortedError(
          "changes in the fabric went first, and nothing was done: try again");
    }
    if (!status.ok()) return status;
    if (has_new_homes) route_updater_->WithdrawAdvice();
    decision->outcome.epoch = committer_->custody().committed()->epoch;
    return decision->outcome;
  }

  void DoChores() {
    if (Clock::now() >= NextTidy()) {
      tidy_at_ = kNever;
      if (!lft_reader_) Tidy();
    }
    // The samples are compared with the map, so they wait until it has what was read.
    if (lft_reader_ && Clock::now() >= lft_reader_->NextLook() && lft_reader_->Look()) {
      follow_at_ = Clock::now();
      return;
    }
    if (Clock::now() < monitor_.NextSample()) return;
    FabricMonitor::Sample sample = monitor_.SampleTables(*committer_->custody().committed());
    if (sample.agrees) {
      registry_.Update([](DaemonStatus& condition) {
        condition.confirmed_at = std::chrono::floor<std::chrono::seconds>(WallTime());
      });
    }
    if (sample.differing.empty()) return;
    if (lft_reader_) {
      for (const auto& [node, blocks] : sample.differing) lft_reader_->Suspect(node);
      return;
    }
    if (!registry_.Read().installed) return;
    committer_->Disbelieve();
    installer_->Doubt(std::move(sample.differing));
    if (sample.is_cut_short) installer_->RequestSweep();  // LinearFDBTop is OpenSM's to set.
  }

  void Tidy() {
    Stopwatch stopwatch;
    const std::shared_ptr<const Map> map = committer_->custody().committed();
    std::optional<RouteUpdater::Tidied> tidied = route_updater_->Tidy(*map);
    if (!tidied) return route_updater_->Advise(map);
    const auto next = std::make_shared<Map>(*map);
    next->routing = std::move(tidied->routing);
    EpochRecord record{.cause = std::move(tidied->cause)};
    stopwatch.Lap(StepKind::kRoute, record);
    const absl::Status status = Commit(next, record, stopwatch);
    if (status.ok()) return;
    route_updater_->UndoTidy();
    tidy_at_ = Clock::now() + (absl::IsCancelled(status) ? kQuiet : kLastRetry);
  }

  const Settings settings_;
  const std::shared_ptr<Store> history_;
  StatusRegistry& registry_;
  Quorum* quorum_ = nullptr;
  Installer* installer_ = nullptr;
  Mailbox<Mail> mailbox_;
  std::atomic<Clock::time_point> busy_since_ = kNever;
  bool stopped_ = false;  // Under the mailbox's lock.

  // The coordinator's own thread has these.
  bool is_leading_ = false;
  bool is_active_ = false;  // It leads, or is beside the master.
  bool in_sync_ = false;
  bool awaits_first_plugin_ = false;  // No plug-in can have been given routes of mapperd's.
  std::optional<Followed> followed_;  // Until it is of use.
  MapBuilder map_builder_{settings_};
  ManagerWatch manager_watch_;
  Debouncer debouncer_;
  DisputedPorts disputed_ports_;
  Clock::duration retry_after_ = kFirstRetry;
  Clock::time_point follow_at_ = kNever;
  Clock::time_point tidy_at_ = kNever;
  Verifier verifier_{OnAllCores};
  FabricMonitor monitor_;
  std::optional<RouteUpdater> route_updater_;  // In route mode.
  std::optional<LftReader> lft_reader_;  // In observe mode, or while route mode declines to begin.
  std::optional<Committer> committer_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Coordinator> Coordinator::Create(Parts parts) {
  return std::make_unique<FabricCoordinator>(std::move(parts));
}

}  // namespace mapperd
