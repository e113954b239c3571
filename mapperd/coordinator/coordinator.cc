#include "mapperd/coordinator/coordinator.h"

#include <future>

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "mapperd/coordinator/decide.h"
#include "mapperd/coordinator/findings.h"
#include "mapperd/coordinator/observer.h"
#include "mapperd/coordinator/rerouter.h"
#include "mapperd/fabric/changes.h"
#include "mapperd/host/log.h"
#include "mapperd/host/threads.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 1s;          // After a commit that failed.
constexpr auto kQuiet = 250ms;       // Work that can wait starts this long after the last change.
constexpr auto kForgetEvery = 1min;  // At most this late, an absent node is forgotten.
constexpr int kTriesAside = 3;

// An admin's change, for the coordinator's thread.
struct Request {
  // Given the latest map. Aborted if it was made for another.
  std::function<absl::StatusOr<Decision>(const Map&)> decide;
  Stopwatch stopwatch;
  std::promise<absl::StatusOr<Outcome>> answer;
};

struct Mail {
  News news;
  std::vector<Request> requests;
};

class FabricCoordinator final : public Coordinator {
 public:
  explicit FabricCoordinator(Parts parts)
      : settings_(parts.settings),
        names_(std::move(parts.names)),
        store_(parts.store),
        board_(parts.board),
        map_(std::move(parts.latest)),
        lookout_(
            settings_, board_,
            [this] { return mailbox_.Peek([](const Mail& mail) { return mail.news.IsUrgent(); }); },
            map_->fabric) {
    if (settings_.mode == Mode::kRoute) {
      rerouter_.emplace(settings_.hold_down, *map_, lookout_, store_, board_);
    } else {
      observer_.emplace(lookout_, verifier_);
    }
  }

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

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override {
    return store_.History(most);
  }
  absl::StatusOr<Map> MapAt(Epoch epoch) override { return store_.MapAt(epoch); }

 private:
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
    absl::StatusOr<Map> old = store_.MapAt(change.epoch);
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

  std::shared_ptr<const Map> Latest() const {
    const std::lock_guard lock(map_mutex_);
    return map_;
  }

  void SetLatest(std::shared_ptr<const Map> map) {
    const std::lock_guard lock(map_mutex_);
    map_ = std::move(map);
  }

  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Mail mail = mailbox_.Take(stop, NextDuty());
      Stopwatch stopwatch;
      if (mail.news.holding) holding_ = mail.news.holding;
      const Lookout::Sighting sighting = lookout_.Look(mail.news);
      if (sighting.changed || mail.news.holding) follow_at_ = Clock::now();
      if (sighting.changed && observer_) observer_->ExpectNewTables();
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
    if (!in_sync_) return follow_at_;
    return std::min(follow_at_, rerouter_ ? rerouter_->NextRelease() : observer_->NextRead());
  }

  Clock::time_point NextTidy() const {
    return rerouter_ && tidy_at_ == kNever ? rerouter_->NextTidy() : tidy_at_;
  }

  Clock::time_point NextDuty() const {
    if (!lookout_.seen()) return lookout_.NextLook();
    const Clock::time_point chores =
        in_sync_ ? std::min(NextTidy(), lookout_.NextSample()) : kNever;
    return std::min({lookout_.NextLook(), NextFollow(), chores});
  }

  // Brings the map in line with what the lookout sees.
  void Follow(Stopwatch& stopwatch, std::optional<std::uint64_t>& waiting_sweep) {
    const Map& map = *map_;
    const Fabric& seen = *lookout_.seen();
    const auto remember = [&](const Fabric& named) {
      return Remember(map.fabric, named, WallTime(), settings_.forget_after);
    };
    Map next{.cluster = settings_.cluster,
             .mode = settings_.mode,
             .fabric = names_.empty() ? remember(seen) : remember(WithNames(seen, names_)),
             .policy = rerouter_ ? map.policy : Policy()};
    EpochRecord record{.cause = Summarize(map.fabric, next.fabric)};
    if (next.policy != map.policy) record.cause = "observe mode: drains and the freeze are lifted";
    stopwatch.Lap("probe", record);
    board_.SetProblems(Board::Topic::kManager, ProblemsOfManagers(next.fabric));
    if (rerouter_) {
      rerouter_->Fill(map, holding_ ? &holding_->routes : nullptr, next, record.cause);
    } else {
      observer_->Fill(map, next, record.cause);
    }
    stopwatch.Lap("route", record);

    // A host's reboot writes nothing, so OpenSM need not wait for its commit.
    if (waiting_sweep && next.routing.routes == map.routing.routes) {
      installer_->ReleaseSweep(*std::exchange(waiting_sweep, std::nullopt));
    }
    in_sync_ = Commit(std::move(next), std::move(record), stopwatch, holding_.has_value()).ok();
    follow_at_ = Clock::now() + (in_sync_ ? Clock::duration(kForgetEvery) : kRetry);
  }

  absl::Status Judge(const Map& next, const Report& report) {
    const bool inherited = next.routing.fit == Routing::Fit::kInherited;
    if (observer_ || (inherited ? report.looping_destinations == 0 : report.Safe())) {
      return absl::OkStatus();
    }
    absl::Status status = absl::InternalError(fmt::format(
        "the next routes failed verification and are not installed: {}. The switches keep epoch "
        "{}. Please report this with the output of `mapctl save` and of ibnetdiscover",
        absl::StrJoin(Describe(next.fabric, report), "; "), Raw(map_->epoch)));
    board_.SetProblem(Board::Topic::kRoutes, status);
    return status;
  }

  // Verifies and commits `next` if it differs from the map, and hands the result to the installer.
  absl::Status Commit(Map next, EpochRecord record, Stopwatch& stopwatch, bool weighs = false) {
    const std::shared_ptr<const Map> before = map_;
    next.epoch = before->epoch;
    next.changed_at = before->changed_at;
    const bool changed = next != *before;
    if (!changed && has_released_ && !weighs) {
      board_.SetProblem(Board::Topic::kStore, absl::OkStatus());
      if (in_sync_) return absl::OkStatus();
    }
    const Report report = verifier_.Check(next.fabric, next.routing.routes);
    if (absl::Status status = Judge(next, report); !status.ok()) return status;
    stopwatch.Lap("verify", record);

    Release release{.map = before};
    if (changed) {
      next.epoch = record.epoch = Epoch{Raw(before->epoch) + 1};
      next.changed_at = record.at = WallTime();
      if (record.cause == "no change") record.cause = "settings changed";
      const Map none;
      absl::Status status =
          store_.Commit(before->fabric.nodes().empty() ? none : *before, next, record);
      board_.SetProblem(Board::Topic::kStore, status);
      if (!status.ok()) return status;
      stopwatch.Lap("commit", record);
      SetLatest(std::make_shared<const Map>(std::move(next)));
      board_.Update([&](Condition& condition) {
        condition.committed = map_->epoch;
        condition.installed = false;
      });
      release = {.map = map_, .previous = before, .record = record};
    }
    board_.SetProblems(Board::Topic::kRoutes, ProblemsOfRoutes(*map_, report));
    if (weighs) weighed_ = std::exchange(holding_, std::nullopt)->id;
    installer_->Install(std::move(release), weighed_);
    has_released_ = true;
    if (changed) Log(Severity::kInfo, fmt::format("epoch {}: {}", Raw(record.epoch), record.cause));
    tidy_at_ = Clock::now() + kQuiet;
    return absl::OkStatus();
  }

  absl::StatusOr<Outcome> Grant(Request& request) {
    if (!IsInSync()) {
      return absl::UnavailableError("the map is behind the fabric: see `mapctl status`");
    }
    absl::StatusOr<Decision> decision = request.decide(*map_);
    if (!decision.ok()) return decision.status();
    EpochRecord record{.cause = decision->cause};
    request.stopwatch.Lap("route", record);
    const bool has_new_homes = decision->next.routing.homes != map_->routing.homes;
    absl::Status status = Commit(std::move(decision->next), record, request.stopwatch);
    if (!status.ok()) return status;
    if (has_new_homes) rerouter_->WithdrawAdvice();
    decision->outcome.epoch = map_->epoch;
    return decision->outcome;
  }

  void DoChores() {
    if (Clock::now() >= NextTidy()) {
      tidy_at_ = kNever;
      if (rerouter_) Tidy();
    }
    if (Clock::now() < lookout_.NextSample()) return;
    Lookout::Sample sample = lookout_.SampleTables(*map_);
    if (sample.agrees) {
      board_.Update([](Condition& condition) {
        condition.confirmed_at = std::chrono::floor<std::chrono::seconds>(WallTime());
      });
    }
    if (sample.differing.empty()) return;
    if (observer_) return observer_->ExpectNewTables();
    if (!board_.Read().installed) return;
    installer_->Doubt(std::move(sample.differing));
    if (sample.is_cut_short) installer_->RequestSweep();  // LinearFDBTop is OpenSM's to set.
  }

  void Tidy() {
    Stopwatch stopwatch;
    Map next = *map_;
    const std::optional<std::string> cause = rerouter_->Tidy(next);
    if (!cause) return rerouter_->Advise(map_);
    EpochRecord record{.cause = *cause};
    stopwatch.Lap("route", record);
    if (!Commit(std::move(next), record, stopwatch).ok()) tidy_at_ = Clock::now() + kRetry;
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

  std::optional<Holding> holding_;  // Until a committed map has been weighed against it.
  std::uint64_t weighed_ = 0;
  Clock::time_point follow_at_ = kNever;
  Clock::time_point tidy_at_ = kNever;
  Verifier verifier_{OnAllCores};
  Lookout lookout_;
  std::optional<Rerouter> rerouter_;  // One of these two, by the mode.
  std::optional<Observer> observer_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Coordinator> Coordinator::Create(Parts parts) {
  return std::make_unique<FabricCoordinator>(std::move(parts));
}

}  // namespace mapperd
