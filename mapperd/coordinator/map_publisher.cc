#include "mapperd/coordinator/map_publisher.h"

#include <future>

#include "core/commit/commit_machine.h"
#include "core/verify/disturbance.h"
#include "mapperd/store/store.h"

namespace mapperd {
namespace {

Disturbance DisturbanceOf(const InstallRequest& request) {
  return Compare(request.previous->fabric, request.previous->routing.routes, request.map->fabric,
                 request.map->routing.routes);
}

}  // namespace

// Does the store's work that follows a commit: completing an epoch's record, and compaction. It has
// a thread of its own, so that a slow store delays neither the next commit nor a map's activation.
// Any thread may call it, and no call blocks. The destructor waits for a call to the store.
class MapPublisher::HistoryWriter {
 public:
  explicit HistoryWriter(StatusRegistry& registry)
      : registry_(registry), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Tries to replace the stored record of the epoch `record.epoch`. The future is ready once that
  // has been tried, or once a later record of the same epoch has taken this one's place.
  std::future<void> Amend(std::shared_ptr<Store> store, EpochRecord record) {
    Amendment amendment{std::move(store), std::move(record)};
    std::future<void> done = amendment.done.get_future();
    const Epoch epoch = amendment.record.epoch;
    mailbox_.Post([&](Mail& mail) { mail.amendments[epoch] = std::move(amendment); });
    return done;
  }
  // Compacts the store while this node leads, and retries until that succeeds.
  void Compact(std::shared_ptr<Store> store, std::shared_ptr<const Map> latest) {
    mailbox_.Post([&](Mail& mail) { mail.compaction = {std::move(store), std::move(latest)}; });
  }

 private:
  static constexpr std::chrono::seconds kCompactionRetryDelay{5};

  struct Amendment {
    std::shared_ptr<Store> store;
    EpochRecord record;
    std::promise<void> done;
  };
  struct Compaction {
    std::shared_ptr<Store> store;
    std::shared_ptr<const Map> latest;
  };
  struct Mail {
    std::map<Epoch, Amendment> amendments;
    std::optional<Compaction> compaction;
  };

  void Run(const std::stop_token& stop) {
    std::optional<Compaction> due;
    Clock::time_point retry_at = kNever;
    while (!stop.stop_requested()) {
      Mail mail = mailbox_.Take(stop, std::exchange(retry_at, kNever));
      for (auto& [epoch, amendment] : mail.amendments) {
        amendment.store->Amend(amendment.record).IgnoreError();  // The next commit shows the error.
        amendment.done.set_value();
      }
      if (mail.compaction) due = std::move(mail.compaction);
      if (!due || mailbox_.Peek([](const Mail& next) { return !next.amendments.empty(); }))
        continue;
      const absl::Status status =
          registry_.Read().leading ? due->store->Compact(*due->latest) : absl::OkStatus();
      registry_.SetProblem(StatusRegistry::Topic::kCompaction, ProblemKind::kCompactionFailed,
                           status);
      if (status.ok()) {
        due.reset();
      } else {
        retry_at = Clock::now() + kCompactionRetryDelay;
      }
    }
  }

  StatusRegistry& registry_;
  Mailbox<Mail> mailbox_;
  std::jthread thread_;
};

MapPublisher::MapPublisher(StatusRegistry& registry, Listeners listeners)
    : registry_(registry),
      listeners_(std::move(listeners)),
      history_(std::make_unique<HistoryWriter>(registry)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

MapPublisher::~MapPublisher() = default;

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
      history_->Amend(request.store, request.record);
    }
    if (mail.is_overtaken && !mail.active && active_.installed) mail.active = active_;
    if (mail.active) {
      mail.active->installed &= !mail.is_overtaken;
      Publish(*std::move(mail.active));
    }
    if (active_.store && !mailbox_.Peek([](const Mail& next) { return next.active.has_value(); })) {
      history_->Compact(active_.store, active_.map);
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
    history_->Amend(active_.store, record).wait_for(commit::kStoreTimeout);
  }
  registry_.Update([&](DaemonStatus& status) {
    if (!status.leading) return;
    status.installed = active_.installed && status.committed == active_.map->epoch;
  });
}

}  // namespace mapperd
