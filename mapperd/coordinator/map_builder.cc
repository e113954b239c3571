#include "mapperd/coordinator/map_builder.h"

#include "common/base/threads.h"

namespace mapperd {

MapBuilder::MapBuilder(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
                       StatusRegistry& registry)
    : settings_(settings),
      monitor_(monitor),
      verifier_(verifier),
      gate_(settings, monitor, verifier, registry),
      drafter_({.cluster = settings.cluster,
                .hold_down = settings.hold_down,
                .forget_after = settings.forget_after,
                .parallel = ParallelForOnCores}) {
  drafter_.KeepRulesForNow(Clock::now());
  if (settings.mode == Mode::kObserve) lft_reader_.emplace(monitor, verifier);
}

void MapBuilder::Pause() {
  gate_.Pause();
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
    auto& observed = std::get<commit::FabricDrafted>(*draft);
    gate_.OnObserved(*maps.base(), observed.map, observed.record.cause);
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

commit::MapDrafter::Inputs MapBuilder::InputsOf(const commit::MapTracker& maps, Reports reports) {
  const auto judge = [this, &maps](const Map& adopted) {
    using TakeOver = commit::MapDrafter::TakeOver;
    using Action = HandoverVerdict::Action;
    const Action action = gate_.JudgeAdopted(*maps.base(), adopted);
    if (action == Action::kRefuse) return TakeOver::kRefuse;
    return action == Action::kReplaceRoutes ? TakeOver::kReplace : TakeOver::kKeep;
  };
  return {.maps = maps,
          .seen = *monitor_.seen(),
          .now = {Clock::now(), WallTime()},
          .reports = reports,
          .is_sweeping = monitor_.IsSweeping(),
          .may_take_over = gate_.MayTakeOver(),
          .judge_take_over = judge,
          .read_tables = [this] { return monitor_.ReadTables(monitor_.seen()->switches()); }};
}

void MapBuilder::SetDeclined(bool has_declined) {
  if (has_declined && !lft_reader_) lft_reader_.emplace(monitor_, verifier_);
  if (has_declined) return;
  lft_reader_.reset();
  gate_.OnRouted();
}

}  // namespace mapperd
