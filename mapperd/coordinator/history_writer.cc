#include "mapperd/coordinator/history_writer.h"

namespace mapperd {
namespace {

constexpr std::chrono::seconds kCompactionRetryDelay{5};

}  // namespace

HistoryWriter::HistoryWriter(StatusRegistry& registry)
    : registry_(registry), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

std::future<void> HistoryWriter::Amend(std::shared_ptr<Store> store, EpochRecord record) {
  Amendment amendment{std::move(store), std::move(record)};
  std::future<void> done = amendment.done.get_future();
  const Epoch epoch = amendment.record.epoch;
  mailbox_.Post([&](Mail& mail) { mail.amendments[epoch] = std::move(amendment); });
  return done;
}

void HistoryWriter::Compact(std::shared_ptr<Store> store, std::shared_ptr<const Map> latest) {
  mailbox_.Post([&](Mail& mail) { mail.compaction = {std::move(store), std::move(latest)}; });
}

void HistoryWriter::Run(const std::stop_token& stop) {
  std::optional<Compaction> due;
  Clock::time_point retry_at = kNever;
  while (!stop.stop_requested()) {
    Mail mail = mailbox_.Take(stop, std::exchange(retry_at, kNever));
    for (auto& [epoch, amendment] : mail.amendments) {
      amendment.store->Amend(amendment.record).IgnoreError();  // The next commit shows the error.
      amendment.done.set_value();
    }
    if (mail.compaction) due = std::move(mail.compaction);
    if (!due || mailbox_.Peek([](const Mail& next) { return !next.amendments.empty(); })) continue;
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

}  // namespace mapperd
