#include "mapperd/coordinator/committer.h"

#include "absl/strings/str_join.h"
#include "common/base/log.h"
#include "core/commit/map_problems.h"
#include "core/verify/disturbance.h"
#include "fmt/core.h"
#include "mapperd/election/move_to_etcd.h"

namespace mapperd {
namespace {

constexpr std::chrono::seconds kRetry{1};

bool IsEmpty(const Map& map) { return map.fabric.nodes().empty(); }

}  // namespace

std::shared_ptr<const Map> Committer::Latest() const {
  const std::lock_guard lock(latest_mutex_);
  return latest_;
}

void Committer::ShowCustody() {
  {
    const std::lock_guard lock(latest_mutex_);
    latest_ = custody_.committed();
  }
  const bool is_provisional = custody_.is_provisional() || holds_other_routes_;
  parts_.registry.Update([&](DaemonStatus& condition) { condition.provisional = is_provisional; });
  parts_.registry.SetProblem(
      StatusRegistry::Topic::kProvisional, ProblemKind::kProvisionalRoutes,
      is_provisional ? absl::UnavailableError("the switches hold provisional routes, as no map "
                                              "could be committed. No working route "
                                              "has moved, and the next commit adopts them")
                     : absl::OkStatus());
}

void Committer::SetStore(std::shared_ptr<Store> store) {
  store_ = std::move(store);
  is_loaded_ = false;
  load_at_ = {};
  if (store_) return;
  custody_.StepDown();
  for (const auto topic : {StatusRegistry::Topic::kStore, StatusRegistry::Topic::kRound,
                           StatusRegistry::Topic::kRoutes}) {
    parts_.registry.SetProblems(topic, {});
  }
  if (!custody_.is_beside_master()) parts_.installer.Watch(custody_.committed());
}

bool Committer::Follows() const {
  return !custody_.is_leading() && (!custody_.is_beside_master() || IsEmpty(*custody_.base()));
}

bool Committer::Follow(std::shared_ptr<const Map> followed, bool is_installed) {
  if (!custody_.Follow(followed)) return false;
  inherited_ = is_installed ? followed : nullptr;
  has_released_ = false;
  ShowCustody();
  parts_.installer.Watch(std::move(followed));
  return true;
}

void Committer::SetBesideMaster(bool is_beside) {
  custody_.SetBesideMaster(is_beside, Clock::now());
  holds_other_routes_ &= is_beside;
  ShowCustody();
  if (is_beside) return;
  holding_.reset();
  has_released_ = false;  // The installer may have a provisional map, which is void now.
  if (!store_) parts_.installer.Watch(custody_.committed());
}

void Committer::SetFloor(Epoch epoch, Time changed_at) {
  if (epoch < floor_.first || floor_ == std::pair(epoch, changed_at)) return;
  floor_ = {epoch, changed_at};
  if (is_loaded_ && IsBelowFloor(*custody_.committed())) SetStore(store_);
}

// A store that has gone back may have made another map of the very epoch that nodes have seen.
bool Committer::IsBelowFloor(const Map& map) const {
  return map.epoch < floor_.first || (map.epoch == floor_.first && map.changed_at != floor_.second);
}

void Committer::Disbelieve() {
  if (std::exchange(inherited_, nullptr)) Hand({.map = custody_.committed()});
}

bool Committer::LoadIfDue() {
  if (Clock::now() < NextLoad()) return false;
  const std::shared_ptr<const Map> before = custody_.base();
  const absl::Status status = Load();
  is_loaded_ = status.ok();
  load_at_ = Clock::now() + (absl::IsCancelled(status) ? Clock::duration() : kRetry);
  if (!absl::IsCancelled(status))
    parts_.registry.SetProblem(StatusRegistry::Topic::kStore, ProblemKind::kStoreFailed, status);
  return is_loaded_ && !custody_.is_provisional() && custody_.base() != before;
}

absl::Status Committer::Load() {
  const absl::StatusOr<Head> head = store_->ReadHead();
  if (!head.ok()) return head.status();
  std::shared_ptr<const Map> latest = custody_.committed();
  const bool is_shared = !parts_.settings.etcd.empty();
  if (latest->epoch > floor_.first) floor_ = {latest->epoch, latest->changed_at};
  const auto is_head = [&](const Map& map) {
    return head->epoch == map.epoch && head->changed_at == map.changed_at;
  };
  if (in_doubt_ && is_head(*in_doubt_) && !custody_.is_provisional()) {
    custody_.Commit(latest = std::exchange(in_doubt_, nullptr));  // It did land.
    has_released_ = false;
  } else if (head->epoch == Epoch{}) {
    if (is_shared) {
      absl::Status moved = RefuseUnmovedStore(parts_.settings.state_dir, *store_);
      if (!moved.ok()) return moved;
    }
    latest = std::make_shared<const Map>(Map{.epoch = floor_.first});
  } else if (!is_head(*latest)) {
    absl::StatusOr<std::optional<Map>> stored = store_->Latest();
    if (!stored.ok()) return stored.status();
    latest = std::make_shared<const Map>(stored->has_value() ? **std::move(stored) : Map());
  }
  if (absl::Status passed = PassFloor(latest); !passed.ok()) return passed;
  has_released_ &= latest == custody_.committed();
  custody_.Lead(latest);
  ShowCustody();
  if (IsEmpty(*latest)) return absl::OkStatus();
  parts_.registry.Update([&](DaemonStatus& condition) { condition.committed = latest->epoch; });
  // Alone, a daemon asks the plug-in before it says so. In a cluster that would unsettle every
  // node.
  if (!is_shared || custody_.is_provisional()) inherited_.reset();
  if (has_released_ && is_shared && !custody_.is_provisional()) {
    Hand({.map = latest});
  } else if (!has_released_) {
    const bool stands = inherited_ && inherited_->routing.routes == latest->routing.routes;
    parts_.activate({.map = latest, .store = store_, .installed = stands});
  }
  return absl::OkStatus();
}

// A store counts one epoch at a time, so it gets there by commits that change nothing. If this node
// has a later map than the store, those are of that one, so that its drains are not lost.
absl::Status Committer::PassFloor(std::shared_ptr<const Map>& latest) {
  const Map& own = *custody_.committed();
  const bool has_later = !IsEmpty(own) && (IsEmpty(*latest) || own.epoch > latest->epoch);
  if (IsEmpty(*latest) && !has_later) return absl::OkStatus();
  while (IsEmpty(*latest) || IsBelowFloor(*latest)) {
    if (parts_.is_interrupted()) return absl::CancelledError();
    Map next = has_later ? own : *latest;
    next.epoch = Epoch{Raw(latest->epoch) + 1};
    next.changed_at = WallTime();
    const EpochRecord record{.epoch = next.epoch,
                             .at = next.changed_at,
                             .cause = "the store was behind the epoch that nodes have seen"};
    const Map none;
    absl::Status status = store_->Commit(IsEmpty(*latest) ? none : *latest, next, record);
    if (status.ok()) status = store_->Compact(next);
    if (!status.ok()) return status;
    latest = std::make_shared<const Map>(std::move(next));
  }
  return absl::OkStatus();
}

absl::Status Committer::Judge(const Map& next, const Report& report) {
  const bool inherited = next.routing.fit == Routing::Fit::kInherited;
  if (next.mode == Mode::kObserve ||
      (inherited ? report.looping_destinations == 0 : report.Safe())) {
    return absl::OkStatus();
  }
  absl::Status status = absl::InternalError(fmt::format(
      "the next routes failed verification and are not installed: {}. The switches keep epoch "
      "{}. Please report this with the output of `mapctl save` and of ibnetdiscover",
      absl::StrJoin(Describe(next.fabric, report), "; "), Raw(custody_.committed()->epoch)));
  parts_.registry.SetProblem(StatusRegistry::Topic::kRoutes, ProblemKind::kVerificationFailed,
                             status);
  return status;
}

bool Committer::MovesWorkingRoutes(const Map& next) const {
  const Map& base = *custody_.base();
  const Routes& routes = next.routing.routes;
  return (held() ? Compare(next.fabric, Align(*held(), next.fabric), next.fabric, routes)
                 : Compare(base.fabric, base.routing.routes, next.fabric, routes))
             .excess > 0;
}

absl::Status Committer::Agree(const std::shared_ptr<const Map>& next, EpochRecord& record,
                              std::set<Guid>& disputed) {
  std::optional<bool> known;
  const auto is_repair = [&] {
    if (!known) {
      known = (holding_ || next->routing.routes != custody_.committed()->routing.routes) &&
              !MovesWorkingRoutes(*next);
    }
    return *known;
  };
  absl::Status status = parts_.quorum.RunRound(
      {custody_.committed(), next, has_probed_, is_repair, parts_.is_interrupted}, record,
      disputed);
  // The history keeps an objection that a probe has borne out, though the next round has none.
  if (!status.ok() && !record.objections.empty()) objections_ = record.objections;
  if (record.objections.empty()) record.objections = objections_;
  has_probed_ |= !disputed.empty();
  if (!absl::IsCancelled(status))
    parts_.registry.SetProblem(StatusRegistry::Topic::kRound, ProblemKind::kNoMajority, status);
  return status;
}

absl::Status Committer::Commit(const std::shared_ptr<Map>& draft, EpochRecord record,
                               Stopwatch& stopwatch, std::set<Guid>& disputed) {
  const std::shared_ptr<const Map> before = custody_.committed();
  Map& next = *draft;
  next.epoch = before->epoch;
  next.changed_at = before->changed_at;
  const bool differs = next != *before;
  const bool changed = differs || (in_doubt_ && before->epoch < in_doubt_->epoch);
  if (!changed) {
    parts_.registry.SetProblems(StatusRegistry::Topic::kStore, {});
    parts_.registry.SetProblems(StatusRegistry::Topic::kRound, {});
    if (is_settled() && !has_failed_) return absl::OkStatus();
  }
  has_failed_ = true;
  const Report report = parts_.verifier.Check(next.fabric, next.routing.routes);
  if (absl::Status status = Judge(next, report); !status.ok()) return status;
  stopwatch.Lap(StepKind::kVerify, record);

  InstallRequest release{.map = before};
  if (changed) {
    next.epoch = record.epoch = Epoch{Raw(before->epoch) + 1};
    next.changed_at = record.at = WallTime();
    if (record.cause == "no change") {
      record.cause = differs ? "settings changed" : "a commit that timed out is void";
    }
    if (custody_.is_provisional()) record.cause = "provisional routes adopted: " + record.cause;
    std::shared_ptr<const Map> map = draft;
    if (absl::Status agreed = Agree(map, record, disputed); !agreed.ok()) return agreed;
    if (record.asked > 0) stopwatch.Lap(StepKind::kAgree, record);
    const Map none;
    absl::Status status = store_->Commit(IsEmpty(*before) ? none : *before, *map, record);
    parts_.registry.SetProblem(StatusRegistry::Topic::kStore, ProblemKind::kStoreFailed, status);
    if (absl::IsAborted(status) || absl::IsUnavailable(status)) {
      if (absl::IsUnavailable(status)) in_doubt_ = map;
      SetStore(store_);  // What is the latest map now is for the store to say.
      return absl::UnavailableError(std::string(status.message()));
    }
    if (!status.ok()) return status;
    stopwatch.Lap(StepKind::kCommit, record);
    parts_.registry.Update([&](DaemonStatus& condition) {
      condition.committed = map->epoch;
      condition.installed = false;
    });
    release = {.map = std::move(map), .previous = before, .record = record};
  }
  has_failed_ = holds_other_routes_ = false;
  if (changed) {
    has_probed_ = false;
    objections_.clear();
    in_doubt_.reset();
  }
  custody_.Commit(release.map);
  if (holding_) weighed_ = std::exchange(holding_, std::nullopt)->id;
  Hand(std::move(release));
  ShowCustody();
  parts_.registry.SetProblems(StatusRegistry::Topic::kRoutes,
                              ProblemsOfRoutes(*custody_.committed(), report));
  if (changed) Log(Severity::kInfo, fmt::format("epoch {}: {}", Raw(record.epoch), record.cause));
  return absl::OkStatus();
}

void Committer::ActAlone(Map next, const std::string& cause) {
  const Map& base = *custody_.base();
  if (held()) {
    // Tables that do their job are left alone: they may be part of the way to a later epoch.
    const Routes routes = Align(*held(), next.fabric);
    const Report found = parts_.verifier.Check(next.fabric, routes);
    holds_other_routes_ = Compare(base.fabric, base.routing.routes, next.fabric, routes).moved > 0;
    ShowCustody();
    if (found.hosts.unreachable + found.others.unreachable == 0) return;
  } else if (next.routing.routes == base.routing.routes &&
             (!custody_.is_provisional() || next.fabric == base.fabric)) {
    return;
  }
  if (!Judge(next, parts_.verifier.Check(next.fabric, next.routing.routes)).ok()) return;
  if (MovesWorkingRoutes(next)) {
    return parts_.registry.SetProblems(
        StatusRegistry::Topic::kRoutes,
        {{ProblemKind::kRepairBlocked,
          "a repair has to move working routes to stay free of deadlock, and "
          "so waits until a map can be committed"}});
  }
  parts_.registry.SetProblems(StatusRegistry::Topic::kRoutes, {});
  custody_.ActAlone(std::move(next));
  holds_other_routes_ = false;
  inherited_.reset();
  ShowCustody();
  if (holding_) weighed_ = std::exchange(holding_, std::nullopt)->id;
  Hand({.map = custody_.base(), .is_provisional = custody_.is_provisional()});
  Log(Severity::kInfo, "provisional routes: " + cause);
}

void Committer::Hand(InstallRequest release) {
  if (custody_.is_beside_master() ||
      (inherited_ && inherited_->routing.routes != release.map->routing.routes)) {
    inherited_.reset();
  }
  release.stands = inherited_ != nullptr;
  release.store = store_;
  parts_.installer.Install(std::move(release), weighed_);
  has_released_ = true;
}

}  // namespace mapperd
