#include "mapperd/service/activator.h"

#include "mapperd/verify/disturbance.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kConfirmEvery = 5s;  // In the map file, and so also the wait before a retry.

Disturbance DisturbanceOf(const Release& release) {
  return Compare(release.previous->fabric, release.previous->routing.routes, release.map->fabric,
                 release.map->routing.routes);
}

}  // namespace

Activator::Activator(MapFileWriter map_file, Server& server, Store& store, Board& board)
    : map_file_(std::move(map_file)),
      server_(server),
      store_(store),
      board_(board),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Activator::Activate(Release release) {
  mailbox_.Post([&](Mail& mail) {
    if (mail.active && mail.active->map != release.map) {
      mail.to_record[mail.active->map->epoch] = *mail.active;
    }
    mail.active = std::move(release);
  });
}

void Activator::Record(Release release) {
  mailbox_.Post([&](Mail& mail) { mail.to_record[release.map->epoch] = std::move(release); });
}

void Activator::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Mail mail = mailbox_.Take(stop, Clock::now() + kConfirmEvery);
    for (auto& [epoch, release] : mail.to_record) {
      if (!release.previous) continue;
      release.record.routes = DisturbanceOf(release);
      store_.Amend(release.record).IgnoreError();  // The next commit says what ails the store.
    }
    if (mail.active) {
      Publish(*std::move(mail.active));
    } else if (active_.map) {
      WriteMapFile();
    }
    if (active_.map && !mailbox_.Peek([](const Mail& next) { return next.active.has_value(); })) {
      board_.SetProblem(Board::Topic::kCompaction, store_.Compact(*active_.map));
    }
  }
}

void Activator::Publish(Release release) {
  const bool is_new = release.map != active_.map;
  const Release earlier = std::exchange(active_, std::move(release));
  EpochRecord& record = active_.record;
  Stopwatch stopwatch;
  WriteMapFile();
  if (is_new) {
    stopwatch.Lap("activate", record);
    if (active_.previous) record.routes = DisturbanceOf(active_);
    server_.Publish(active_.map, record);
  } else {
    record.steps.push_back(earlier.record.steps.back());
    record.routes = earlier.record.routes;
  }
  if (active_.previous && record != earlier.record) store_.Amend(record).IgnoreError();
  // Last, so that whoever waits for `installed` finds the map file and the history complete.
  board_.Update([&](Condition& condition) {
    condition.installed = active_.installed && condition.committed == active_.map->epoch;
  });
}

void Activator::WriteMapFile() {
  const Map& map = *active_.map;
  const Time confirmed_at = std::max(board_.Read().confirmed_at, map.changed_at);
  const absl::Status status = in_map_file_ == active_.map
                                  ? map_file_.Confirm(confirmed_at, active_.installed)
                                  : map_file_.Publish(map, confirmed_at, active_.installed);
  in_map_file_ = status.ok() ? active_.map : nullptr;
  board_.SetProblem(Board::Topic::kMapFile, status);
}

}  // namespace mapperd
