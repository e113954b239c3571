#include "mapperd/coordinator/map_builder.h"

#include "common/base/threads.h"
#include "core/commit/map_problems.h"

namespace mapperd {

MapBuilder::MapBuilder(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
                       StatusRegistry& registry)
    : settings_(settings),
      monitor_(monitor),
      verifier_(verifier),
      registry_(registry),
      drafter_({.cluster = settings.cluster,
                .hold_down = settings.hold_down,
                .forget_after = settings.forget_after,
                .parallel = ParallelForOnCores}) {
  drafter_.KeepRulesForNow(Clock::now());
  if (settings.mode == Mode::kObserve) lft_reader_.emplace(monitor, verifier);
}

void MapBuilder::Pause() {
  registry_.SetProblems(StatusRegistry::Topic::kAdaptive, {});
  registry_.SetNotes(StatusRegistry::Topic::kAdaptive, {});
  if (lft_reader_) lft_reader_.emplace(monitor_, verifier_);  // Its LFTs would go out of date.
}

commit::Event MapBuilder::DraftForCommit(const commit::MapTracker& maps, Reports reports,
                                         Stopwatch& stopwatch) {
  commit::MapDrafter::Inputs inputs = InputsOf(maps, reports);
  inputs.on_fabric_updated = [&](EpochRecord& record) { stopwatch.Lap(StepKind::kProbe, record); };
  std::optional<commit::Event> draft;
  if (settings_.mode == Mode::kRoute) draft = drafter_.DraftForCommit(inputs);
  if (draft && std::holds_alternative<commit::HistoryNeeded>(*draft)) return *std::move(draft);
  SetDeclined(!draft);
  if (!draft) {
    draft = drafter_.DraftObserved(inputs, [&](const Map& base, Map& next, std::string& cause) {
      lft_reader_->FillRoutes(base, next, cause);
    });
  }
  stopwatch.Lap(StepKind::kRoute, std::get<commit::FabricDrafted>(*draft).record);
  return *std::move(draft);
}

commit::ProvisionalDrafted MapBuilder::DraftProvisional(const commit::MapTracker& maps,
                                                        Reports reports) {
  std::optional<commit::ProvisionalDrafted> draft;
  if (settings_.mode == Mode::kRoute) draft = drafter_.DraftProvisional(InputsOf(maps, reports));
  SetDeclined(!draft);
  return std::move(draft).value_or(commit::ProvisionalDrafted());
}

// Route mode may not take over the switches' routes if that would undo adaptive routing unasked.
commit::MapDrafter::Inputs MapBuilder::InputsOf(const commit::MapTracker& maps, Reports reports) {
  const Fabric& seen = *monitor_.seen();
  return {.maps = maps,
          .seen = seen,
          .now = {Clock::now(), WallTime()},
          .reports = reports,
          .is_sweeping = monitor_.IsSweeping(),
          .may_take_over = settings_.take_over_adaptive || AdaptiveSwitches(seen).empty(),
          .read_tables = [this] { return monitor_.ReadTables(monitor_.seen()->switches()); }};
}

void MapBuilder::SetDeclined(bool has_declined) {
  if (has_declined && !lft_reader_) lft_reader_.emplace(monitor_, verifier_);
  if (!has_declined) lft_reader_.reset();
  std::vector<Problem> problems;
  std::vector<std::string> notes;
  const Fabric& seen = *monitor_.seen();
  const std::vector<Guid> adaptive = AdaptiveSwitches(seen);
  if (has_declined && settings_.mode == Mode::kRoute) {
    problems.push_back(ProblemOfAdaptive(seen, adaptive));
  }
  if (!adaptive.empty()) notes.push_back(NoteOfAdaptive(seen, adaptive));
  registry_.SetProblems(StatusRegistry::Topic::kAdaptive, std::move(problems));
  registry_.SetNotes(StatusRegistry::Topic::kAdaptive, std::move(notes));
}

}  // namespace mapperd
