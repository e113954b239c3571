#include "mapperd/coordinator/committer.h"

#include "common/base/log.h"
#include "core/commit/map_problems.h"
#include "mapperd/coordinator/store_calls.h"

namespace mapperd {

using Topic = StatusRegistry::Topic;

commit::MapPtr Committer::Latest() const {
  const MutexLock lock(latest_mutex_);
  return latest_;
}

void Committer::Lead(std::shared_ptr<Store> store) {
  store_ = std::move(store);
  store_ ? Handle(commit::Elected{}) : Handle(commit::Deposed{});
}

void Committer::Handle(commit::Event event) {
  std::vector<commit::Effect> effects = machine_.Step(std::move(event), {Clock::now(), WallTime()});
  ShowMaps();
  for (commit::Effect& effect : effects) {
    std::visit([this](auto& alternative) { this->Run(std::move(alternative)); }, effect);
  }
  if (round_ended_) Handle(*std::exchange(round_ended_, std::nullopt));
}

void Committer::Advance() {
  do {
    const Clock::time_point deadline =
        machine_.is_awaiting_store() ? machine_.next_tick() : Clock::time_point();
    for (commit::Event& answer : answers_.Take({}, deadline)) Handle(std::move(answer));
    Handle(commit::Tick{});
  } while (machine_.is_awaiting_store());
}

void Committer::Submit(commit::Event draft, const Stopwatch& stopwatch) {
  stopwatch_ = stopwatch;
  Handle(std::move(draft));
  Advance();
}

void Committer::Submit(commit::ChangeProposed change, const Stopwatch& stopwatch,
                       OnChangeEnded on_ended) {
  on_change_ended_ = std::move(on_ended);
  Submit(std::move(change), stopwatch);
}

void Committer::Stop() {
  if (!on_change_ended_) return;
  Run(commit::ChangeEnded{.result = commit::ChangeEnded::Result::kInDoubt,
                          .error = absl::UnavailableError("the daemon is stopping")});
}

void Committer::ShowMaps() {
  {
    const MutexLock lock(latest_mutex_);
    latest_ = maps().committed();
  }
  if (shows_provisional_ == maps().has_uncommitted_routes()) return;
  shows_provisional_ = !shows_provisional_;
  parts_.registry.Update([&](DaemonStatus& status) { status.provisional = shows_provisional_; });
  parts_.registry.SetProblem(
      Topic::kProvisional, ProblemKind::kProvisionalRoutes,
      shows_provisional_
          ? absl::UnavailableError(
                "the switches hold provisional routes, as no map could be committed. "
                "No working route has moved, and the next commit adopts them")
          : absl::OkStatus());
}

void Committer::CallStore(commit::CallId call, std::function<commit::Event(Store&)> work) {
  const auto answer = [this](commit::Event event) {
    answers_.Post(
        [&](std::vector<commit::Event>& answers) { answers.push_back(std::move(event)); });
    parts_.wake();
  };
  if (store_thread_.Add(
          [answer, store = store_, work = std::move(work)] { answer(work(*store)); })) {
    return;
  }
  answer(commit::StoreFailed{
      .call = call, .error = absl::UnavailableError("the store has yet to answer earlier calls")});
}

void Committer::Run(const commit::LoadLatest& effect) {
  std::optional<std::filesystem::path> sqlite_dir;
  if (!parts_.settings.etcd.empty()) sqlite_dir = parts_.settings.state_dir;
  CallStore(effect.call, [=](Store& store) { return LoadLatest(store, effect, sqlite_dir); });
}

void Committer::Run(const commit::WriteMap& effect) {
  CallStore(effect.call, [effect, stopwatch = stopwatch_](Store& store) {
    return WriteMap(store, effect, stopwatch);
  });
}

void Committer::Run(const commit::ReadHistory& effect) {
  CallStore(effect.call, [effect](Store& store) { return ReadHistory(store, effect); });
}

void Committer::Run(commit::RunRound effect) {
  stopwatch_.Lap(StepKind::kVerify, effect.record);
  round_ended_ = parts_.run_round(std::move(effect));
  if (round_ended_->record.asked > 0) stopwatch_.Lap(StepKind::kAgree, round_ended_->record);
}

void Committer::Run(commit::Install effect) {
  parts_.installer.Install({.map = std::move(effect.map),
                            .previous = std::move(effect.previous),
                            .record = std::move(effect.record),
                            .store = store_,
                            .is_provisional = effect.is_provisional,
                            .already_installed = effect.is_inherited},
                           effect.snapshot);
}

void Committer::Run(commit::Publish effect) {
  parts_.publish({.map = std::move(effect.map),
                  .previous = std::move(effect.previous),
                  .record = std::move(effect.record),
                  .store = store_,
                  .installed = effect.is_installed});
}

void Committer::Run(commit::EpochCommitted effect) {
  parts_.registry.Update([&](DaemonStatus& status) {
    if (std::exchange(status.committed, effect.epoch) != effect.epoch) status.installed = false;
  });
}

void Committer::Run(const commit::MapAccepted& effect) {
  parts_.registry.SetProblems(Topic::kRoutes, ProblemsOfRoutes(*effect.map, effect.report));
  parts_.registry.SetProblems(Topic::kUnhealthyLinks, ProblemsOfUnhealthyLinks(*effect.map));
  parts_.on_map_accepted();
}

void Committer::Run(const commit::ChangeEnded& effect) {
  std::exchange(on_change_ended_, nullptr)(effect);
}

void Committer::Run(const commit::ShowProblem& effect) {
  const Topic topic = effect.kind == ProblemKind::kStoreFailed  ? Topic::kStore
                      : effect.kind == ProblemKind::kNoMajority ? Topic::kRound
                                                                : Topic::kRoutes;
  parts_.registry.SetProblem(topic, effect.kind, effect.error);
}

void Committer::Run(const commit::LogLine& effect) { Log(Severity::kInfo, effect.text); }

}  // namespace mapperd
