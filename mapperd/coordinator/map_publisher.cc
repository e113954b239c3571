#include "mapperd/coordinator/map_publisher.h"

#include "core/commit/commit_machine.h"
#include "core/verify/disturbance.h"

namespace mapperd {
namespace {

Disturbance DisturbanceOf(const InstallRequest& request) {
  return Compare(request.previous->fabric, request.previous->routing.routes, request.map->fabric,
                 request.map->routing.routes);
}

}  // namespace

MapPublisher::MapPublisher(StatusRegistry& registry, Listeners listeners)
    : registry_(registry),
      listeners_(std::move(listeners)),
      history_(registry),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void MapPublisher::Activate(InstallRequest request) {
  mailbox_.Post([&](Mail& mail) {
    mail.is_overtaken = request.is_provisional;
    if (request.is_provisional) return;
    if (mail.active && mail.active->map != request.map) {
      mail.to_record[mail.active->map->epoch] = *mail.active;
    }
    mail.active = std::move(request);
  });
}

void MapPublisher::Record(InstallRequest request) {
  if (request.is_provisional) return;
  mailbox_.Post([&](Mail& mail) { mail.to_record[request.map->epoch] = std::move(request); });
}

void MapPublisher::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    busy_.Stop();
    Mail mail = mailbox_.Take(stop);
    busy_.Start(Clock::now());
    for (auto& [epoch, request] : mail.to_record) {
      if (!request.previous || !request.store) continue;
      request.record.routes = DisturbanceOf(request);
      history_.Amend(request.store, request.record);
    }
    if (mail.is_overtaken && !mail.active && active_.installed) mail.active = active_;
    if (mail.active) {
      mail.active->installed &= !mail.is_overtaken;
      Publish(*std::move(mail.active));
    }
    if (active_.store && !mailbox_.Peek([](const Mail& next) { return next.active.has_value(); })) {
      history_.Compact(active_.store, active_.map);
    }
  }
}

void MapPublisher::Publish(InstallRequest request) {
  const bool is_new = request.map != active_.map;
  const InstallRequest earlier = std::exchange(active_, std::move(request));
  EpochRecord& record = active_.record;
  record.epoch = active_.map->epoch;
  record.at = active_.map->changed_at;
  Stopwatch stopwatch;
  if (active_.previous) record.routes = is_new ? DisturbanceOf(active_) : earlier.record.routes;
  if (!listeners_.announce(active_.map, record, active_.installed)) {
    active_ = {};
    return;
  }
  record.install_state = std::max(record.install_state, InstallState::kActivated);
  if (is_new) {
    stopwatch.Lap(StepKind::kActivate, record);
    listeners_.on_new_epoch(active_.map, record);
  } else if (std::ranges::count(record.steps, StepKind::kActivate, &EpochRecord::Step::kind) == 0) {
    record.steps.push_back(earlier.record.steps.back());
  }
  // Whoever waits for `installed` should find the history complete, unless the store is failing.
  if (active_.previous && active_.store && record != earlier.record) {
    history_.Amend(active_.store, record).wait_for(commit::kStoreTimeout);
  }
  registry_.Update([&](DaemonStatus& status) {
    if (!status.leading) return;
    status.installed = active_.installed && status.committed == active_.map->epoch;
  });
}

}  // namespace mapperd
