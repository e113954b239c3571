#include "mapperd/coordinator/coordinator.h"

#include <future>

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "mapperd/coordinator/advisor.h"
#include "mapperd/coordinator/decide.h"
#include "mapperd/coordinator/findings.h"
#include "mapperd/coordinator/lookout.h"
#include "mapperd/fabric/changes.h"
#include "mapperd/host/log.h"
#include "mapperd/host/threads.h"
#include "mapperd/routing/holds.h"
#include "mapperd/routing/repair.h"
#include "mapperd/routing/router.h"
#include "mapperd/verify/verifier.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 1s;           // After a commit that failed.
constexpr auto kQuiet = 250ms;        // Work that can wait starts this long after the last change.
constexpr auto kForgetEvery = 1min;   // At most this late, an absent node is forgotten.
constexpr auto kFirstReread = 500ms;  // Of tables that another engine is about to change.
constexpr auto kLastReread = 64s;

struct Request {
  Change change;
  std::vector<Routing> wanted;
  std::promise<absl::StatusOr<Outcome>> answer;
};

struct Mail {
  News news;
  std::vector<Request> requests;
};

bool Has(const std::vector<FabricChange>& changes, FabricChange::Kind kind) {
  return std::ranges::count(changes, kind, &FabricChange::kind) > 0;
}

class FabricCoordinator final : public Coordinator {
 public:
  explicit FabricCoordinator(Parts parts)
      : settings_(parts.settings),
        names_(std::move(parts.names)),
        store_(parts.store),
        board_(parts.board),
        map_(std::move(parts.latest)),
        holds_(settings_.hold_down, map_->holds),
        held_against_(map_->fabric),
        lookout_(
            settings_, board_,
            [this] { return mailbox_.Peek([](const Mail& mail) { return mail.news.IsUrgent(); }); },
            map_->fabric),
        advisor_(board_) {}

  void Start(Installer& installer) override {
    installer_ = &installer;
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  }

  void Stop() override {
    thread_ = {};
    mailbox_.Post([&](Mail& mail) {
      stopped_ = true;
      for (Request& request : std::exchange(mail.requests, {})) request.answer.set_value(Stopped());
    });
  }

  void Tell(News news) override {
    mailbox_.Post([&](Mail& mail) { mail.news.Merge(std::move(news)); });
  }

  // The slow part runs on the caller's thread, so that repairs go on meanwhile.
  absl::StatusOr<Outcome> Apply(const Change& change) override {
    if (settings_.mode != Mode::kRoute) {
      return absl::FailedPreconditionError(
          "the daemon only observes, and changes no route: that needs mode = \"route\"");
    }
    const std::shared_ptr<const Map> map = Latest();
    if (map->mode != Mode::kRoute || map->fabric.nodes().empty()) {
      return absl::UnavailableError("there are no routes yet: see `mapctl status`");
    }
    Request request{.change = change};
    if (change.kind == Change::Kind::kRebalance) request.wanted = FreshRoutings(*map, OnAllCores);
    if (change.kind == Change::Kind::kRollback) {
      absl::StatusOr<Map> old = store_.MapAt(change.epoch);
      if (!old.ok()) return old.status();
      if (old->mode != Mode::kRoute) {
        old->routing.homes = old->routing.routes.columns;
        old->routing.fit = Routing::Fit::kInherited;
      }
      request.wanted = {std::move(old->routing)};
    }
    if (change.dry_run) {
      const absl::StatusOr<Decision> decision = Decide(*map, change, request.wanted, OnAllCores);
      if (!decision.ok()) return decision.status();
      return decision->outcome;
    }
    std::future<absl::StatusOr<Outcome>> answer = request.answer.get_future();
    mailbox_.Post([&](Mail& mail) {
      stopped_ ? request.answer.set_value(Stopped()) : mail.requests.push_back(std::move(request));
    });
    return answer.get();
  }

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override {
    return store_.History(most);
  }
  absl::StatusOr<Map> MapAt(Epoch epoch) override { return store_.MapAt(epoch); }

 private:
  static absl::Status Stopped() { return absl::UnavailableError("the daemon is stopping"); }

  std::shared_ptr<const Map> Latest() const {
    const std::lock_guard lock(map_mutex_);
    return map_;
  }

  void SetLatest(std::shared_ptr<const Map> map) {
    const std::lock_guard lock(map_mutex_);
    map_ = std::move(map);
  }

  bool InRouteMode() const { return settings_.mode == Mode::kRoute; }

  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Mail mail = mailbox_.Take(stop, NextDuty());
      Stopwatch stopwatch;
      if (mail.news.holding) holding_ = mail.news.holding;
      const Lookout::Sighting sighting = lookout_.Look(mail.news);
      if (sighting.changed || mail.news.holding) follow_at_ = Clock::now();
      if (sighting.changed && !InRouteMode()) ExpectNewTables();
      if (lookout_.seen()) {
        if (Clock::now() >= NextFollow()) Follow(stopwatch, mail.news.waiting_sweep);
        if (sighting.unannounced) installer_->RequestSweep();
      }
      if (mail.news.waiting_sweep) installer_->ReleaseSweep(*mail.news.waiting_sweep);
      for (Request& request : mail.requests) request.answer.set_value(Grant(request));
      if (IsInSync() && !mail.news.IsUrgent()) DoChores();
    }
  }

  // Whether the map is of the fabric as it is.
  bool IsInSync() const { return lookout_.seen() != nullptr && in_sync_; }

  Clock::time_point NextFollow() const {
    return std::min(
        {follow_at_, reread_at_, in_sync_ ? holds_.NextRelease().value_or(kNever) : kNever});
  }

  Clock::time_point NextDuty() const {
    if (!lookout_.seen()) return lookout_.NextLook();
    const Clock::time_point chores = in_sync_ ? std::min(tidy_at_, lookout_.NextSample()) : kNever;
    return std::min({lookout_.NextLook(), NextFollow(), chores});
  }

  // Brings the map in line with what the lookout sees.
  void Follow(Stopwatch& stopwatch, std::optional<std::uint64_t>& waiting_sweep) {
    const Map& map = *map_;
    const Fabric& seen = *lookout_.seen();
    Map next{.cluster = settings_.cluster,
             .mode = settings_.mode,
             .fabric = Remember(map.fabric, names_.empty() ? seen : WithNames(seen, names_),
                                WallTime(), settings_.forget_after),
             .policy = map.policy};
    EpochRecord record{.cause = Summarize(map.fabric, next.fabric)};
    stopwatch.Lap("probe", record);
    board_.SetProblems(Board::Topic::kManager, ProblemsOfManagers(next.fabric));
    const bool adopted = InRouteMode() ? Reroute(next, record.cause) : Observe(next, record.cause);
    stopwatch.Lap("route", record);

    // A host's reboot writes nothing, so OpenSM need not wait for its commit.
    if (waiting_sweep && next.routing.routes == map.routing.routes) {
      installer_->ReleaseSweep(*std::exchange(waiting_sweep, std::nullopt));
    }
    const std::shared_ptr<const Map> before = map_;
    const std::uint64_t weighed = holding_ ? holding_->id : weighed_;
    in_sync_ = Commit(std::move(next), std::move(record), stopwatch, weighed).ok();
    follow_at_ = Clock::now() + (in_sync_ ? Clock::duration(kForgetEvery) : kRetry);
    if (!in_sync_) return;
    holding_.reset();
    if (!InRouteMode()) return;
    if (adopted) advisor_.Consider(map_, true);
    // New cables carry nothing until a rebalance.
    wants_advice_ = !adopted && (wants_advice_ || (!before->fabric.nodes().empty() &&
                                                   Has(Changes(before->fabric, map_->fabric),
                                                       FabricChange::Kind::kLinkNew)));
  }

  // Gives `next` its holds and routes. Returns whether they were taken over from the switches.
  bool Reroute(Map& next, std::string& cause) {
    const Map& map = *map_;
    const bool fabric_changed = next.fabric != map.fabric;
    holds_.Step(held_against_, next.fabric, Clock::now());
    if (fabric_changed || !in_sync_) held_against_ = next.fabric;
    next.holds = holds_.holds();

    if (map.mode != Mode::kRoute || map.routing.order.empty()) {
      next.routing.routes = Align({}, next.fabric);
      std::optional<Routing> found =
          Adopt(next, holding_ ? holding_->routes : lookout_.ReadRoutes(next.fabric));
      next.routing = found ? *std::move(found) : RouteFabric(next.fabric, OnAllCores);
      if (!next.routing.order.empty())
        cause = found ? "took over the switches' routes" : "first routes";
      return found.has_value();
    }
    next.routing = Repair(map, next);
    if (holding_ && HoldsForeignRoutes(next)) {
      if (std::optional<Routing> found = Adopt(next, holding_->routes)) {
        next.routing = *std::move(found);
        cause = "took over the switches' routes, which another engine had changed";
        return true;
      }
    }
    if (!fabric_changed && next.holds != map.holds) {
      cause = "hold-down ended";
      if (SendHome(next)) cause += ": routes went home";
    }
    return false;
  }

  bool HoldsForeignRoutes(const Map& next) {
    if (!IsForeign(holding_->routes, next, map_.get())) return false;
    // The daemon may have died while it installed its last epoch.
    const absl::StatusOr<Map> previous = store_.MapAt(Epoch{Raw(map_->epoch) - 1});
    return !previous.ok() || previous->mode != Mode::kRoute ||
           IsForeign(holding_->routes, next, &*previous);
  }

  static bool SendHome(Map& map) {
    std::optional<Routing> home = map.policy.frozen ? std::nullopt : SafelyHome(map);
    if (home) map.routing = *std::move(home);
    return home.has_value();
  }

  // The master takes a while to reroute, and says nothing when it has.
  void ExpectNewTables() {
    reread_after_ = kFirstReread;
    reread_at_ = std::min(reread_at_, std::max(Clock::now() + kFirstReread, reread_not_before_));
  }

  bool Observe(Map& next, std::string& cause) {
    Routes& routes = next.routing.routes;
    routes = Align(map_->routing.routes, next.fabric);
    const Clock::time_point start = Clock::now();
    if (has_read_tables_ && start < reread_at_) return false;
    Routes read = lookout_.ReadRoutes(next.fabric);
    has_read_tables_ = true;
    for (std::size_t i = 0; i < read.columns.size(); ++i) {
      if (SameEntries(read.columns[i], routes.columns[i])) read.columns[i] = routes.columns[i];
    }
    const bool changed = read != routes;
    if (changed && next.fabric == map_->fabric) cause = "the switches' tables changed";
    routes = std::move(read);
    // Reading everything takes at most a quarter of the time, and goes on until the tables rest.
    reread_not_before_ = Clock::now() + 3 * (Clock::now() - start);
    const bool at_rest = !changed && verifier_.Check(next.fabric, routes).hosts.unreachable == 0;
    reread_after_ = changed ? Clock::duration(kFirstReread) : 2 * reread_after_;
    reread_at_ = at_rest || reread_after_ > kLastReread
                     ? kNever
                     : std::max(Clock::now() + reread_after_, reread_not_before_);
    return false;
  }

  // Verifies and commits `next` if it differs from the map, and hands the result to the installer.
  absl::Status Commit(Map next, EpochRecord record, Stopwatch& stopwatch, std::uint64_t weighed) {
    const std::shared_ptr<const Map> before = map_;
    next.epoch = before->epoch;
    next.changed_at = before->changed_at;
    const bool changed = next != *before;
    if (!changed && has_released_ && weighed == weighed_) return absl::OkStatus();

    const Report report = verifier_.Check(next.fabric, next.routing.routes);
    if (InRouteMode() &&
        !(next.routing.fit == Routing::Fit::kInherited ? report.looping_destinations == 0
                                                       : report.Safe())) {
      const absl::Status status = absl::InternalError(fmt::format(
          "the next routes failed verification and are not installed: {}. The switches keep epoch "
          "{}. Please report this with the output of `mapctl save` and of ibnetdiscover",
          absl::StrJoin(Describe(next.fabric, report), "; "), Raw(before->epoch)));
      board_.SetProblem(Board::Topic::kRoutes, status);
      return status;
    }
    stopwatch.Lap("verify", record);
    if (changed) {
      next.epoch = record.epoch = Epoch{Raw(before->epoch) + 1};
      next.changed_at = record.at = WallTime();
      if (record.cause == "no change") record.cause = "settings changed";
      const bool is_first = before->fabric.nodes().empty();
      const absl::Status status = store_.Commit(is_first ? Map() : *before, next, record);
      board_.SetProblem(Board::Topic::kStore, status);
      if (!status.ok()) return status;
      stopwatch.Lap("commit", record);
      SetLatest(std::make_shared<const Map>(std::move(next)));
      board_.Update([&](Condition& condition) {
        condition.committed = map_->epoch;
        condition.installed = false;
      });
    }
    board_.SetProblems(Board::Topic::kRoutes, ProblemsOfRoutes(*map_, report));
    has_released_ = true;
    weighed_ = weighed;
    installer_->Install({.map = map_,
                         .previous = changed ? before : nullptr,
                         .record = changed ? record : EpochRecord()},
                        weighed_);
    if (changed) Log(Severity::kInfo, fmt::format("epoch {}: {}", Raw(record.epoch), record.cause));
    tidy_at_ = Clock::now() + kQuiet;
    return absl::OkStatus();
  }

  absl::StatusOr<Outcome> Grant(const Request& request) {
    if (!IsInSync()) {
      return absl::UnavailableError("the map is behind the fabric: see `mapctl status`");
    }
    Stopwatch stopwatch;
    absl::StatusOr<Decision> decision = Decide(*map_, request.change, request.wanted, OnAllCores);
    if (!decision.ok()) return decision.status();
    EpochRecord record{.cause = decision->cause};
    stopwatch.Lap("route", record);
    const absl::Status status = Commit(std::move(decision->next), record, stopwatch, weighed_);
    if (!status.ok()) return status;
    if (!request.wanted.empty()) advisor_.Withdraw();
    decision->outcome.epoch = map_->epoch;
    return decision->outcome;
  }

  void DoChores() {
    if (Clock::now() >= tidy_at_) {
      tidy_at_ = kNever;
      Stopwatch stopwatch;
      if (Map next = *map_; InRouteMode() && SendHome(next)) {
        EpochRecord record{.cause = "routes went home"};
        stopwatch.Lap("route", record);
        if (!Commit(std::move(next), record, stopwatch, weighed_).ok())
          tidy_at_ = Clock::now() + kRetry;
        return;
      }
      if (std::exchange(wants_advice_, false) && InRouteMode()) advisor_.Consider(map_, false);
    }
    if (Clock::now() < lookout_.NextSample()) return;
    Blocks differing = lookout_.SampleTables(*map_);
    board_.Update([](Condition& condition) {
      condition.confirmed_at = std::chrono::floor<std::chrono::seconds>(WallTime());
    });
    if (differing.empty()) return;
    if (!InRouteMode()) return ExpectNewTables();
    if (board_.Read().installed) installer_->Doubt(std::move(differing));
  }

  const Settings settings_;
  const NameMap names_;
  Store& store_;
  Board& board_;
  Installer* installer_ = nullptr;
  Mailbox<Mail> mailbox_;
  bool stopped_ = false;  // Under the mailbox's lock.

  mutable std::mutex map_mutex_;  // Only the coordinator's own thread writes, so it reads freely.
  std::shared_ptr<const Map> map_;

  // The coordinator's own thread has these.
  bool in_sync_ = false;
  bool has_released_ = false;
  bool wants_advice_ = true;
  HoldDown holds_;
  Fabric held_against_;             // Ahead of the map's while commits fail.
  std::optional<Holding> holding_;  // Until a committed map has been weighed against it.
  std::uint64_t weighed_ = 0;
  Clock::time_point follow_at_ = kNever;
  Clock::time_point tidy_at_ = kNever;
  bool has_read_tables_ = false;
  Clock::time_point reread_at_ = kNever;
  Clock::time_point reread_not_before_;
  Clock::duration reread_after_ = kFirstReread;
  Verifier verifier_{OnAllCores};
  Lookout lookout_;
  Advisor advisor_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Coordinator> Coordinator::Create(Parts parts) {
  return std::make_unique<FabricCoordinator>(std::move(parts));
}

}  // namespace mapperd
