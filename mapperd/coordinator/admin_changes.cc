#include "mapperd/coordinator/admin_changes.h"

#include "common/base/threads.h"
#include "core/routing/replacement.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// After repairs have overtaken a change this often, the coordinator's own thread decides it.
constexpr int kMaxAttemptsOnCallersThread = 3;

absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

std::optional<absl::StatusOr<ChangeOutcome>> AnswerOf(const commit::ChangeEnded& ended,
                                                      ChangeOutcome outcome) {
  using enum commit::ChangeEnded::Result;
  if (ended.result == kInterrupted) return std::nullopt;
  if (ended.result == kFailed) return ended.error;
  if (ended.result == kInDoubt) {
    return absl::UnavailableError(fmt::format(
        "the change may still take effect, so see `mapctl history` before you repeat it: {}",
        std::string(ended.error.message())));
  }
  outcome.epoch = ended.epoch;
  return outcome;
}

}  // namespace

absl::StatusOr<ChangeOutcome> AdminChanges::Apply(const AdminChange& change) {
  const Stopwatch stopwatch;
  ASSIGN_OR_RETURN(const std::vector<Routing> wanted, RoutingsWantedBy(change));
  const auto decide = [&](const Map& map) {
    return Decide(map, change, wanted, ParallelForOnCores);
  };
  for (int attempt = 0; attempt < kMaxAttemptsOnCallersThread; ++attempt) {
    const commit::MapPtr base = parts_.committer.Latest();
    ASSIGN_OR_RETURN(Decision decision, decide(*base));
    if (change.dry_run) return decision.outcome;
    const auto decided = [&](const Map&) { return std::move(decision); };
    if (Answer answer = Submit({base, decided, stopwatch})) return *std::move(answer);
  }
  return Submit({nullptr, decide, stopwatch})
      .value_or(
          absl::AbortedError("changes in the fabric went first, and nothing was done: try again"));
}

absl::StatusOr<std::vector<Routing>> AdminChanges::RoutingsWantedBy(
    const AdminChange& change) const {
  if (parts_.settings.mode != Mode::kRoute) {
    return absl::FailedPreconditionError(
        "the daemon only observes, and changes no route: that needs mode = \"route\"");
  }
  const commit::MapPtr map = parts_.committer.Latest();
  if (map->mode != Mode::kRoute || commit::IsEmpty(*map)) {
    return absl::UnavailableError("there are no routes yet: see `mapctl status`");
  }
  if (change.kind == AdminChange::Kind::kRebalance) return FreshRoutings(*map, ParallelForOnCores);
  if (change.kind != AdminChange::Kind::kRollback) return std::vector<Routing>();
  ASSIGN_OR_RETURN(Map old, parts_.history.MapAt(change.epoch));
  if (IsBlank(old.routing.routes)) {
    return absl::FailedPreconditionError(fmt::format("epoch {} has no routes", Raw(change.epoch)));
  }
  if (old.mode != Mode::kRoute) {
    old.routing.homes = old.routing.routes.columns;
    old.routing.fit = Routing::Fit::kInherited;
  }
  return std::vector{WithReplacements(old, FindReplacedSwitches(old.fabric, map->fabric)).routing};
}

AdminChanges::Answer AdminChanges::Submit(Request request) {
  std::future<Answer> answer = request.answer->get_future();
  {
    const MutexLock lock(mutex_);
    if (is_stopped_) return Stopping();
    waiting_.push_back(std::move(request));
  }
  parts_.wake();
  return answer.get();
}

void AdminChanges::ProposeWaiting(bool sees_fabric) {
  std::vector<Request> requests;
  {
    const MutexLock lock(mutex_);
    requests.swap(waiting_);
  }
  for (Request& request : requests) {
    const absl::Status refusal = Propose(request, sees_fabric);
    if (!refusal.ok()) request.answer->set_value(refusal);
  }
}

// Returns why the change is refused. After an OK status, the request has been or will be answered.
absl::Status AdminChanges::Propose(Request& request, bool sees_fabric) {
  Committer& committer = parts_.committer;
  if (!sees_fabric || !committer.machine().is_in_sync()) {
    return absl::UnavailableError("the map is behind the fabric: see `mapctl status`");
  }
  const commit::MapPtr map = committer.maps().committed();
  if (request.base && request.base != map) {
    request.answer->set_value(std::nullopt);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(Decision decision, request.decide(*map));
  EpochRecord record{.cause = decision.cause};
  request.stopwatch.Lap(StepKind::kRoute, record);
  const bool has_new_homes = decision.next.routing.homes != map->routing.homes;
  if (has_new_homes && !parts_.settings.etcd.empty() && !committer.maps().has_local_master()) {
    return absl::UnavailableError(
        "no candidate beside the master OpenSM leads, so nothing could install those routes");
  }
  committer.Submit({std::make_shared<Map>(std::move(decision.next)), std::move(record)},
                   request.stopwatch,
                   [this, has_new_homes, answer = request.answer,
                    outcome = decision.outcome](const commit::ChangeEnded& ended) {
                     if (has_new_homes && ended.epoch != Epoch{}) parts_.on_new_homes();
                     answer->set_value(AnswerOf(ended, outcome));
                   });
  return absl::OkStatus();
}

void AdminChanges::Stop() {
  const MutexLock lock(mutex_);
  is_stopped_ = true;
  for (const Request& request : std::exchange(waiting_, {})) request.answer->set_value(Stopping());
}

}  // namespace mapperd
