#include "mapperd/monitor/health_monitor.h"

#include "fmt/core.h"

namespace mapperd {

using namespace std::chrono_literals;

void HealthWatch::See(std::shared_ptr<const Fabric> fabric, std::vector<Duplicate> duplicates) {
  if (duplicates != duplicates_) post_at_ = {};
  duplicates_ = std::move(duplicates);
  if (fabric != (later_.empty() ? fabric_ : later_.back().first)) {
    later_.emplace_back(std::move(fabric), WallTime());
  }
}

void HealthWatch::Post() {
  for (auto& [fabric, at] : std::exchange(later_, {})) {
    if (fabric_) log_.NoteChange(*fabric_, *fabric, at);
    fabric_ = std::move(fabric);
  }
  const Clock::time_point start = Clock::now();
  if (!fabric_ || start < post_at_) return;

  std::vector<Problem> problems;
  problems.reserve(duplicates_.size());
  for (const Duplicate& duplicate : duplicates_) {
    problems.emplace_back(
        ProblemKind::kDuplicateGuid,
        fmt::format("the node behind {} has the GUID of another, {}, and is left out: give it one "
                    "of its own",
                    DisplayName(*fabric_, duplicate.behind), ToString(duplicate.node)),
        std::vector{SubjectOf(*fabric_, duplicate.behind), SubjectOf(*fabric_, duplicate.node)});
  }
  Health health = log_.Report(*fabric_, WallTime());
  health.duplicates = duplicates_;
  if (is_barred_) health.ports_watched = health.ports_compared = 0;
  // A report goes over every port, and a fault should rarely find one under way.
  post_at_ = start + std::clamp<Clock::duration>(200 * (Clock::now() - start), 500ms, 5s);
  if (!posted_ || *posted_ != health) {
    posted_ = std::make_shared<const Health>(std::move(health));
    registry_.Update([&](DaemonStatus& condition) { condition.health = posted_; });
  }
  registry_.SetProblems(StatusRegistry::Topic::kDuplicates, std::move(problems));
}

void HealthWatch::Forget() {
  log_ = {};
  fabric_.reset();
  later_.clear();
  duplicates_.clear();
  posted_.reset();
  is_barred_ = false;
  registry_.SetNotes(StatusRegistry::Topic::kPort, {});
  registry_.Update([](DaemonStatus& condition) { condition.health.reset(); });
  registry_.SetProblems(StatusRegistry::Topic::kDuplicates, {});
}

void HealthWatch::TakeTurn(RoundRobin& rota, Prober& prober, const Interrupted& interrupted) {
  Post();
  const std::span<const Guid> some = rota.Next(fabric_->switches(), Clock::now());
  const EndPort* own = fabric_->FindEndPort(prober.origin());
  const bool can_send =
      own != nullptr && IsUnicast(own->lid) && fabric_->Find(own->id)->state == PortState::kActive;
  if (!can_send) return rota.Spent(some.size());
  const std::vector<CounterQuery> queries = log_.QueriesAt(*fabric_, some, WallTime());
  const auto take = [&](const CounterQuery& query, const PortCounters* counters) {
    log_.NoteCounters(*fabric_, query, counters, WallTime());
  };
  // What is missed waits for the next round, and the other checks tell of a port that has failed.
  const absl::Status status = prober.ReadCounters(queries, take, interrupted);
  rota.Spent(std::max(queries.size() + 1, some.size()));
  if (!status.ok() && !absl::IsPermissionDenied(status)) return;
  is_barred_ = !status.ok();
  std::vector<std::string> notes;
  if (is_barred_) notes.emplace_back(status.message());
  registry_.SetNotes(StatusRegistry::Topic::kPort, std::move(notes));
}

}  // namespace mapperd
