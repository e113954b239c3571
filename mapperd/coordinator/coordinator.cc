#include "mapperd/coordinator/coordinator.h"

#include <future>

#include "fmt/core.h"
#include "mapperd/agreement/gathering.h"
#include "mapperd/coordinator/clerk.h"
#include "mapperd/coordinator/decide.h"
#include "mapperd/coordinator/doubts.h"
#include "mapperd/coordinator/drafter.h"
#include "mapperd/coordinator/findings.h"
#include "mapperd/coordinator/observer.h"
#include "mapperd/coordinator/rerouter.h"
#include "mapperd/fabric/changes.h"
#include "mapperd/host/threads.h"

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
  std::promise<absl::StatusOr<Outcome>> answer;
};

struct Followed {
  Coordinator::MapReader read;
  bool is_installed = false;
};

struct Mail {
  News news;
  std::vector<Request> requests;
  std::optional<std::shared_ptr<Store>> store;
  std::optional<Followed> followed;
  std::optional<bool> is_beside_master;
  std::pair<Epoch, Time> floor;
  std::size_t reports = 0;
  std::map<Guid, PortSighting> sightings;
};

class FabricCoordinator final : public Coordinator {
 public:
  explicit FabricCoordinator(Parts parts)
      : settings_(parts.settings),
        history_(std::move(parts.history)),
        board_(parts.board),
        lookout_(settings_, std::move(parts.names), board_, [this] { return HasUrgentNews(); }) {
    if (settings_.mode == Mode::kRoute) {
      rerouter_.emplace(settings_.hold_down, lookout_, board_);
    } else {
      observer_.emplace(lookout_, verifier_);
    }
  }

  void Start(Assembly& assembly, Installer& installer,
             std::function<void(Release)> activate) override {
    assembly_ = &assembly;
    installer_ = &installer;
    clerk_.emplace(Clerk::Parts{settings_, board_, assembly, installer, verifier_,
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
  void Tell(std::size_t reports, const std::vector<PortSighting>& sightings) override {
    mailbox_.Post([&](Mail& mail) {
      mail.reports += reports;
      for (const PortSighting& sighting : sightings) mail.sightings[sighting.port] = sighting;
    });
  }
  void Tell(News news) override {
    mailbox_.Post([&](Mail& mail) { mail.news.Merge(std::move(news)); });
  }

  // Decides on the caller's thread, so that repairs go on meanwhile. Only if they overtake it again
  // and again does the coordinator's own thread decide.
  absl::StatusOr<Outcome> Apply(const Change& change) override {
    Stopwatch stopwatch;
    const absl::StatusOr<std::vector<Routing>> wanted = WantedBy(change);
    if (!wanted.ok()) return wanted.status();
    const auto decide = [&](const Map& map) { return Decide(map, change, *wanted, OnAllCores); };
    for (int attempt = 0; attempt < kTriesAside; ++attempt) {
      const std::shared_ptr<const Map> base = Latest();
      absl::StatusOr<Decision> decision = decide(*base);
      if (!decision.ok()) return decision.status();
      if (change.dry_run) return decision->outcome;
      absl::StatusOr<Outcome> outcome = Submit({[&](const Map& map) {
                                                  return &map == base.get()
                                                             ? std::move(decision)
                                                             : absl::AbortedError("overtaken");
                                                },
                                                stopwatch});
      if (!absl::IsAborted(outcome.status())) return outcome;
    }
    return Submit({decide, stopwatch});
  }

  bool IsStuck() const override { return Clock::now() - kLongestWork > busy_since_.load(); }
  std::shared_ptr<const Map> Latest() const override { return clerk_->Latest(); }

 private:
  bool HasUrgentNews() const {
    return mailbox_.Peek([](const Mail& mail) { return mail.news.IsUrgent(); });
  }

  static absl::Status Stopped() { return absl::UnavailableError("the daemon is stopping"); }

  absl::StatusOr<std::vector<Routing>> WantedBy(const Change& change) {
    if (!rerouter_) {
      return absl::FailedPreconditionError(
          "the daemon only observes, and changes no route: that needs mode = \"route\"");
    }
    const std::shared_ptr<const Map> map = Latest();
    if (map->mode != Mode::kRoute || map->fabric.nodes().empty()) {
      return absl::UnavailableError("there are no routes yet: see `mapctl status`");
    }
    if (change.kind == Change::Kind::kRebalance) return FreshRoutings(*map, OnAllCores);
    if (change.kind != Change::Kind::kRollback) return std::vector<Routing>();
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

  absl::StatusOr<Outcome> Submit(Request request) {
    std::future<absl::StatusOr<Outcome>> answer = request.answer.get_future();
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
      lookout_.PostHealth();
      if (IsInSync() && !mail.news.IsUrgent()) DoChores();
    }
    lookout_.Unsubscribe();
  }

  // Follows changes in what this node is: leader or not, and beside the master or not.
  void TakeOffice(Mail& mail) {
    bool has_new_base = false;
    if (mail.store) {
      is_leading_ = *mail.store != nullptr;
      clerk_->SetStore(*std::move(mail.store));
    }
    if (mail.is_beside_master == false) clerk_->SetBesideMaster(false);
    if (mail.followed) followed_ = std::move(mail.followed);
    if (followed_ && clerk_->Follows()) {
      const auto map = followed_->read();
      has_new_base = map.ok() && clerk_->Follow(*map, followed_->is_installed);
      followed_.reset();
    }
    if (mail.is_beside_master == true) clerk_->SetBesideMaster(true);
    if (mail.is_beside_master == false) drafter_.SetRules(nullptr);
    if (mail.is_beside_master == false || mail.store) drafter_.Extend();
    if (mail.news.rules) drafter_.SetRules(mail.news.rules);
    if (mail.news.holding) clerk_->SetHolding(*mail.news.holding);
    clerk_->SetFloor(mail.floor.first, mail.floor.second);
    const bool could_commit = clerk_->store() != nullptr;
    // Asking a store that has just failed may take a second, which a fault should not wait for.
    if (!mail.news.IsUrgent() || !lookout_.seen()) has_new_base |= clerk_->LoadIfDue();

    if (clerk_->store()) followed_.reset();

    const Custody& custody = clerk_->custody();
    const bool was_active = std::exchange(is_active_, is_leading_ || custody.is_beside_master());
    if (is_active_ && rerouter_ && (has_new_base || !was_active)) {
      rerouter_->Restart(custody.base());
      awaits_first_plugin_ = false;  // Another daemon, or an earlier run, may have had one.
    }
    if (is_active_ && !was_active) lookout_.Expect(custody.base()->fabric);
    if (was_active && !is_active_) {
      lookout_.Rest();
      manager_watch_ = {};
      board_.SetProblems(Board::Topic::kManager, {});
      board_.SetProblems(Board::Topic::kAdaptive, {});
      board_.SetNotes(Board::Topic::kAdaptive, {});
      if (observer_) observer_.emplace(lookout_, verifier_);  // Its tables will be old.
      if (rerouter_) rerouter_->WithdrawAdvice();
    }
    if (has_new_base || mail.store || mail.is_beside_master || mail.news.holding ||
        could_commit != (clerk_->store() != nullptr)) {
      follow_at_ = Clock::now();
      if (observer_) observer_->ExpectNewTables();
    }
  }

  void Watch(Mail& mail, Stopwatch& stopwatch) {
    doubts_.Add(std::move(mail.sightings));
    const bool was_objected_to = !doubts_.disputed().empty();
    if (lookout_.seen() && Clock::now() >= doubts_.due()) {
      doubts_.Raise(clerk_->custody().base()->fabric, *lookout_.seen(), mail.news);
    }
    const Lookout::Sighting sighting = lookout_.Look(mail.news);
    if (sighting.changed || mail.news.rules) follow_at_ = Clock::now();
    if ((sighting.changed || sighting.swept) && observer_) observer_->ExpectNewTables();
    if (sighting.changed || mail.reports > 0) {
      gathering_.Add(mail.reports + sighting.changed, Clock::now());
    }
    // An objection that the probe bears out goes into the map before the next proposal.
    if (sighting.changed && was_objected_to) gathering_.Clear();
    if (!lookout_.seen()) return;
    if (Clock::now() >= NextFollow()) FollowFabric(stopwatch, mail.news.waiting_sweep);
    if (sighting.unannounced) installer_->RequestSweep();
  }

  // Whether the committed map has the routes of the fabric as it is.
  bool IsInSync() const { return clerk_->store() && lookout_.seen() != nullptr && in_sync_; }

  Clock::time_point NextFollow() const {
    if (!IsInSync()) return follow_at_;
    return std::min({follow_at_, gathering_.due(), observer_ ? kNever : rerouter_->NextRelease()});
  }

  Clock::time_point NextTidy() const {
    return !observer_ && tidy_at_ == kNever ? rerouter_->NextTidy() : tidy_at_;
  }

  Clock::time_point NextDuty() const {
    if (!is_active_) return kNever;
    const Clock::time_point next = std::min(clerk_->NextLoad(), lookout_.NextLook());
    if (!lookout_.seen()) return next;
    const Clock::time_point chores = IsInSync()
                                         ? std::min({NextTidy(), lookout_.NextSample(),
                                                     observer_ ? observer_->NextLook() : kNever})
                                         : kNever;
    return std::min({next, NextFollow(), doubts_.due(), chores});
  }

  // Whether the switches' routes are somebody else's, whatever maps have been committed.
  bool HasYetToTakeOver(const Map& base) const {
    if (awaits_first_plugin_) return true;
    if (!clerk_->held()) return false;
    const std::shared_ptr<Map> next = Draft(base, base.policy, Mode::kRoute);
    return rerouter_->WouldTakeOver(base, *clerk_->held(), clerk_->store(), std::move(*next));
  }

  // Route mode only observes, for as long as taking over would undo adaptive routing unasked. While
  // the switches hold its own routes, nobody else would repair them.
  void HeedAdaptiveRouting() {
    const Fabric& seen = *lookout_.seen();
    const std::shared_ptr<const Map>& base = clerk_->custody().base();
    const std::vector<Guid> adaptive = AdaptiveSwitches(seen);
    awaits_first_plugin_ |= !HasOwnRoutes(*base);
    const bool declines =
        rerouter_ && !adaptive.empty() && !settings_.take_over_adaptive && HasYetToTakeOver(*base);
    if (!declines && clerk_->custody().is_beside_master()) awaits_first_plugin_ = false;
    if (declines && !observer_) observer_.emplace(lookout_, verifier_);
    if (!declines && observer_ && rerouter_) {
      observer_.reset();
      rerouter_->Restart(base);
    }
    using Lines = std::vector<std::string>;
    board_.SetProblems(Board::Topic::kAdaptive,
                       declines ? Lines{ProblemOfAdaptive(seen, adaptive)} : Lines());
    board_.SetNotes(Board::Topic::kAdaptive,
                    adaptive.empty() ? Lines() : Lines{NoteOfAdaptive(seen, adaptive)});
  }

  std::shared_ptr<Map> Draft(const Map& base, const Policy& policy, Mode mode) const {
    std::shared_ptr<Map> next = drafter_.Observed(base, *lookout_.seen(), assembly_->Reports());
    if (mode == Mode::kRoute) {
      drafter_.MakeRouted(base, policy, clerk_->custody().is_beside_master(), *next);
    }
    return next;
  }

  // Brings the map in line with what the lookout sees, or failing that, the switches alone.
  void FollowFabric(Stopwatch& stopwatch, std::optional<std::uint64_t>& waiting_sweep) {
    const Custody& custody = clerk_->custody();
    follow_at_ = kNever;
    HeedAdaptiveRouting();
    if (clerk_->store()) {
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
    if (observer_) return;
    if (!custody.MayActAlone(Clock::now())) {
      follow_at_ = std::min(follow_at_, custody.alone_from());
      return;
    }
    const std::shared_ptr<const Map> base = custody.base();
    const std::shared_ptr<Map> next = Draft(*base, base->policy, Mode::kRoute);
    std::string cause = Summarize(base->fabric, next->fabric);
    rerouter_->Fill(*base, clerk_->held(), nullptr, next, cause);
    clerk_->ActAlone(*next, cause);
  }

  absl::Status Propose(Stopwatch& stopwatch, std::optional<std::uint64_t>& waiting_sweep) {
    const std::shared_ptr<const Map> base = clerk_->custody().base();
    const Map& committed = *clerk_->custody().committed();
    const std::shared_ptr<Map> draft =
        Draft(*base, committed.policy, observer_ ? Mode::kObserve : Mode::kRoute);
    const Map& next = *draft;
    EpochRecord record{.cause = CauseOf(committed, next)};
    stopwatch.Lap("probe", record);
    board_.SetProblems(Board::Topic::kManager, manager_watch_.Problems(next.fabric, Clock::now()));
    if (observer_) {
      observer_->Fill(*base, *draft, record.cause);
    } else {
      rerouter_->Fill(*base, clerk_->held(), clerk_->store(), draft, record.cause);
    }
    stopwatch.Lap("route", record);

    // A host's reboot writes nothing, so OpenSM need not wait for its commit.
    const bool keeps_routes = next.routing.routes == base->routing.routes;
    if (waiting_sweep && keeps_routes) {
      installer_->ReleaseSweep(*std::exchange(waiting_sweep, std::nullopt));
    }
    const bool can_wait = keeps_routes && in_sync_ && clerk_->is_settled() &&
                          next.holds == base->holds && next.routing == base->routing;
    if (can_wait && gathering_.due() != kNever && Clock::now() < gathering_.due()) {
      return absl::OkStatus();
    }
    // No job can use such a host, and the sweep is about to change it again.
    const auto awaits_sweep = [&] {
      return observer_ ? OnlyAwaitsRoutes(base->fabric, next)
                       : lookout_.IsSweeping() && OnlyAwaitsActivation(base->fabric, next.fabric);
    };
    if (can_wait && awaits_sweep() && gathering_.Postpone(Clock::now())) return absl::OkStatus();
    absl::Status status = Commit(draft, std::move(record), stopwatch);
    if (!absl::IsCancelled(status)) gathering_.Clear();
    return status;
  }

  absl::Status Commit(const std::shared_ptr<Map>& next, EpochRecord record, Stopwatch& stopwatch) {
    const std::shared_ptr<const Map> before = clerk_->custody().committed();
    const bool was_settled = clerk_->is_settled();
    absl::Status status = clerk_->Commit(next, std::move(record), stopwatch, doubts_.disputed());
    if (status.ok() && (!was_settled || clerk_->custody().committed() != before)) {
      tidy_at_ = Clock::now() + kQuiet;
    }
    return status;
  }

  absl::StatusOr<Outcome> Grant(Request& request) {
    if (!IsInSync()) {
      return absl::UnavailableError("the map is behind the fabric: see `mapctl status`");
    }
    const std::shared_ptr<const Map> map = clerk_->custody().committed();
    absl::StatusOr<Decision> decision = request.decide(*map);
    if (!decision.ok()) return decision.status();
    EpochRecord record{.cause = decision->cause};
    request.stopwatch.Lap("route", record);
    const bool has_new_homes = decision->next.routing.homes != map->routing.homes;
    if (has_new_homes && !settings_.etcd.empty() && !clerk_->custody().is_beside_master()) {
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
    if (has_new_homes) rerouter_->WithdrawAdvice();
    decision->outcome.epoch = clerk_->custody().committed()->epoch;
    return decision->outcome;
  }

  void DoChores() {
    if (Clock::now() >= NextTidy()) {
      tidy_at_ = kNever;
      if (!observer_) Tidy();
    }
    // The samples are compared with the map, so they wait until it has what was read.
    if (observer_ && Clock::now() >= observer_->NextLook() && observer_->Look()) {
      follow_at_ = Clock::now();
      return;
    }
    if (Clock::now() < lookout_.NextSample()) return;
    Lookout::Sample sample = lookout_.SampleTables(*clerk_->custody().committed());
    if (sample.agrees) {
      board_.Update([](Condition& condition) {
        condition.confirmed_at = std::chrono::floor<std::chrono::seconds>(WallTime());
      });
    }
    if (sample.differing.empty()) return;
    if (observer_) {
      for (const auto& [node, blocks] : sample.differing) observer_->Suspect(node);
      return;
    }
    if (!board_.Read().installed) return;
    clerk_->Disbelieve();
    installer_->Doubt(std::move(sample.differing));
    if (sample.is_cut_short) installer_->RequestSweep();  // LinearFDBTop is OpenSM's to set.
  }

  void Tidy() {
    Stopwatch stopwatch;
    const std::shared_ptr<const Map> map = clerk_->custody().committed();
    std::optional<Rerouter::Tidied> tidied = rerouter_->Tidy(*map);
    if (!tidied) return rerouter_->Advise(map);
    const auto next = std::make_shared<Map>(*map);
    next->routing = std::move(tidied->routing);
    EpochRecord record{.cause = std::move(tidied->cause)};
    stopwatch.Lap("route", record);
    const absl::Status status = Commit(next, record, stopwatch);
    if (status.ok()) return;
    rerouter_->UndoTidy();
    tidy_at_ = Clock::now() + (absl::IsCancelled(status) ? kQuiet : kLastRetry);
  }

  const Settings settings_;
  const std::shared_ptr<Store> history_;
  Board& board_;
  Assembly* assembly_ = nullptr;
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
  Drafter drafter_{settings_};
  ManagerWatch manager_watch_;
  Gathering gathering_;
  Doubts doubts_;
  Clock::duration retry_after_ = kFirstRetry;
  Clock::time_point follow_at_ = kNever;
  Clock::time_point tidy_at_ = kNever;
  Verifier verifier_{OnAllCores};
  Lookout lookout_;
  std::optional<Rerouter> rerouter_;  // In route mode.
  std::optional<Observer> observer_;  // In observe mode, or while route mode declines to begin.
  std::optional<Clerk> clerk_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Coordinator> Coordinator::Create(Parts parts) {
  return std::make_unique<FabricCoordinator>(std::move(parts));
}

}  // namespace mapperd
