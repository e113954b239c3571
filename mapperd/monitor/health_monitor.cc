#include "mapperd/monitor/health_monitor.h"

#include "core/util/check.h"
#include "fmt/core.h"

namespace mapperd {

using namespace std::chrono_literals;

void HealthMonitor::NoteFabric(std::shared_ptr<const Fabric> fabric,
                               std::vector<Duplicate> duplicates) {
  if (duplicates != duplicates_) publish_at_ = {};
  duplicates_ = std::move(duplicates);
  if (fabric != (queued_.empty() ? fabric_ : queued_.back().first)) {
    queued_.emplace_back(std::move(fabric), WallTime());
  }
}

void HealthMonitor::Publish() {
  for (auto& [fabric, at] : std::exchange(queued_, {})) {
    if (fabric_) log_.NoteChange(*fabric_, *fabric, at);
    fabric_ = std::move(fabric);
  }
  const Clock::time_point start = Clock::now();
  if (!fabric_ || start < publish_at_) return;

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
  if (is_denied_) health.ports_watched = health.ports_compared = 0;
  // A report visits every port, and a fault should seldom have to wait for one. So reports take
  // about 0.5% of the time.
  publish_at_ = start + std::clamp<Clock::duration>(200 * (Clock::now() - start), 500ms, 5s);
  if (!published_ || *published_ != health) {
    published_ = std::make_shared<const Health>(std::move(health));
    registry_.Update([&](DaemonStatus& condition) { condition.health = published_; });
  }
  registry_.SetProblems(StatusRegistry::Topic::kDuplicates, std::move(problems));
}

void HealthMonitor::Forget() {
  log_ = {};
  fabric_.reset();
  queued_.clear();
  duplicates_.clear();
  published_.reset();
  is_denied_ = false;
  registry_.SetNotes(StatusRegistry::Topic::kPort, {});
  registry_.Update([](DaemonStatus& condition) { condition.health.reset(); });
  registry_.SetProblems(StatusRegistry::Topic::kDuplicates, {});
}

void HealthMonitor::ReadCounters(RoundRobin& schedule, Prober& prober,
                                 const Interrupted& interrupted) {
  Publish();
  MAPPERD_CHECK(fabric_ != nullptr);
  const std::span<const Guid> some = schedule.Next(fabric_->switches(), Clock::now());
  const EndPort* own = fabric_->FindEndPort(prober.origin());
  const bool can_send =
      own != nullptr && IsUnicast(own->lid) && fabric_->Find(own->id)->state == PortState::kActive;
  if (!can_send) return schedule.RecordCost(some.size());
  const std::vector<CounterQuery> queries = log_.QueriesAt(*fabric_, some, WallTime());
  const auto take = [&](const CounterQuery& query, const PortCounters* counters) {
    log_.NoteCounters(*fabric_, query, counters, WallTime());
  };
  // Ports that are missed wait for the next round. If the local port has failed, the other checks
  // report that.
  const absl::Status status = prober.ReadCounters(queries, take, interrupted);
  schedule.RecordCost(std::max(queries.size() + 1, some.size()));
  if (!status.ok() && !absl::IsPermissionDenied(status)) return;
  is_denied_ = !status.ok();
  std::vector<std::string> notes;
  if (is_denied_) notes.emplace_back(status.message());
  registry_.SetNotes(StatusRegistry::Topic::kPort, std::move(notes));
}

}  // namespace mapperd
