#include "mapperd/coordinator/background_work.h"

namespace mapperd {
namespace {

constexpr std::chrono::milliseconds kQuietPeriod{250};

}  // namespace

void BackgroundWork::NoteNewMap() { improve_at_ = Clock::now() + kQuietPeriod; }

Clock::time_point BackgroundWork::NextImprovement() const {
  const RouteUpdater* updater = parts_.builder.route_updater();
  return updater && improve_at_ == kNever ? updater->NextRespread() : improve_at_;
}

Clock::time_point BackgroundWork::NextRun() const {
  const LftReader* reader = parts_.builder.lft_reader();
  return std::min(
      {NextImprovement(), parts_.monitor.NextSample(), reader ? reader->NextProbe() : kNever});
}

void BackgroundWork::Run() {
  if (Clock::now() >= NextImprovement()) {
    improve_at_ = kNever;
    if (RouteUpdater* updater = parts_.builder.route_updater()) ImproveRoutes(*updater);
  }
  // Samples are compared with the map, so they wait until the map has the LFTs that were read.
  LftReader* reader = parts_.builder.lft_reader();
  if (reader && Clock::now() >= reader->NextProbe() && reader->Probe()) {
    return parts_.committer.Handle(commit::RedraftNeeded{});
  }
  if (parts_.committer.machine().is_in_sync() && Clock::now() >= parts_.monitor.NextSample()) {
    SampleLfts();
  }
}

void BackgroundWork::ImproveRoutes(RouteUpdater& updater) {
  Stopwatch stopwatch;
  const commit::MapPtr map = parts_.committer.maps().committed();
  std::optional<RouteUpdater::Improvement> improvement = updater.Improve(*map);
  if (!improvement) return updater.Advise(map);
  const auto next = std::make_shared<Map>(*map);
  next->routing = std::move(improvement->routing);
  EpochRecord record{.cause = std::move(improvement->cause)};
  stopwatch.Lap(StepKind::kRoute, record);
  parts_.committer.Submit(
      {next, std::move(record)}, stopwatch, [this, &updater](const commit::ChangeEnded& ended) {
        using enum commit::ChangeEnded::Result;
        if (ended.result == kCommitted) return;
        updater.UndoImprovement();
        improve_at_ =
            Clock::now() + (ended.result == kInterrupted ? kQuietPeriod : commit::kMaxRetryDelay);
      });
}

void BackgroundWork::SampleLfts() {
  FabricMonitor::Sample sample = parts_.monitor.SampleTables(*parts_.committer.maps().committed());
  if (sample.agrees) {
    parts_.registry.Update([](DaemonStatus& status) {
      status.confirmed_at = std::chrono::floor<std::chrono::seconds>(WallTime());
    });
  }
  if (sample.differing.empty()) return;
  if (LftReader* reader = parts_.builder.lft_reader()) {
    for (const auto& [node, blocks] : sample.differing) reader->AddSuspect(node);
    return;
  }
  if (!parts_.registry.Read().installed) return;
  parts_.committer.Handle(commit::DriftFound{});
  parts_.installer.VerifyBlocks(std::move(sample.differing));
  if (sample.is_cut_short) parts_.installer.RequestSweep();  // Only OpenSM sets LinearFDBTop.
}

}  // namespace mapperd
