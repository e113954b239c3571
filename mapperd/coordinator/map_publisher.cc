#include "mapperd/coordinator/map_publisher.h"

#include "core/verify/disturbance.h"
#include "mapperd/store/store.h"

namespace mapperd {
namespace {

constexpr std::chrono::seconds kRetry{5};  // Of a compaction that failed.

Disturbance DisturbanceOf(const InstallRequest& release) {
  return Compare(release.previous->fabric, release.previous->routing.routes, release.map->fabric,
                 release.map->routing.routes);
}

}  // namespace

MapPublisher::MapPublisher(Quorum& quorum, StatusRegistry& registry, Publisher publish)
    : quorum_(quorum),
      registry_(registry),
      publish_(std::move(publish)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void MapPublisher::Activate(InstallRequest release) {
  mailbox_.Post([&](Mail& mail) {
    mail.is_overtaken = release.is_provisional;
    if (release.is_provisional) return;
    if (mail.active && mail.active->map != release.map) {
      mail.to_record[mail.active->map->epoch] = *mail.active;
    }
    mail.active = std::move(release);
  });
}

void MapPublisher::Record(InstallRequest release) {
  if (release.is_provisional) return;
  mailbox_.Post([&](Mail& mail) { mail.to_record[release.map->epoch] = std::move(release); });
}

void MapPublisher::Run(const std::stop_token& stop) {
  Clock::time_point retry_at = kNever;
  while (!stop.stop_requested()) {
    Mail mail = mailbox_.Take(stop, std::exchange(retry_at, kNever));
    for (auto& [epoch, release] : mail.to_record) {
      if (!release.previous || !release.store) continue;
      release.record.routes = DisturbanceOf(release);
      release.store->Amend(release.record).IgnoreError();  // The next commit says what ails it.
    }
    if (mail.is_overtaken && !mail.active && active_.installed) mail.active = active_;
    if (mail.active) {
      mail.active->installed &= !mail.is_overtaken;
      Publish(*std::move(mail.active));
    }

    if (!active_.store || mailbox_.Peek([](const Mail& next) { return next.active.has_value(); })) {
      continue;
    }
    absl::Status status =
        registry_.Read().leading ? active_.store->Compact(*active_.map) : absl::OkStatus();
    registry_.SetProblem(StatusRegistry::Topic::kCompaction, ProblemKind::kCompactionFailed,
                         status);
    if (!status.ok()) retry_at = Clock::now() + kRetry;
  }
}

void MapPublisher::Publish(InstallRequest release) {
  const bool is_new = release.map != active_.map;
  const InstallRequest earlier = std::exchange(active_, std::move(release));
  EpochRecord& record = active_.record;
  record.epoch = active_.map->epoch;
  record.at = active_.map->changed_at;
  Stopwatch stopwatch;
  if (active_.previous) record.routes = is_new ? DisturbanceOf(active_) : earlier.record.routes;
  if (!quorum_.Announce(active_.map, record, active_.installed)) {
    active_ = {};
    return;
  }
  record.install_state = std::max(record.install_state, InstallState::kActivated);
  if (is_new) {
    stopwatch.Lap(StepKind::kActivate, record);
    publish_(active_.map, record);
  } else if (std::ranges::count(record.steps, StepKind::kActivate, &EpochRecord::Step::kind) == 0) {
    record.steps.push_back(earlier.record.steps.back());
  }
  if (active_.previous && active_.store && record != earlier.record) {
    active_.store->Amend(record).IgnoreError();
  }
  // Last, so that whoever waits for `installed` finds the map file and the history complete.
  registry_.Update([&](DaemonStatus& condition) {
    if (!condition.leading) return;
    condition.installed = active_.installed && condition.committed == active_.map->epoch;
  });
}

}  // namespace mapperd
