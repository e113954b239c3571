#include "mapperd/handover/lane_monitor.h"

namespace mapperd {
namespace {

constexpr double kShareOfProbeRate = 0.25;
constexpr std::chrono::seconds kSurveyRetryDelay{10};
// After a sweep, the map may hold the old routes for a few seconds while the SA has the new levels.
constexpr std::chrono::seconds kRepeatDelay{5};
constexpr std::chrono::milliseconds kSweepWait{100};

// What is known about the lanes of `next` until its own survey has a result.
LaneCheck CarryOver(LaneCheck known, const Map& before, const Map& next, const Cycle& loop) {
  using enum LaneCheck::Result;
  if (known.result == kLoop) {
    // The problem stays up, rather than clear and return at each change of the routes.
    if (before.routing.routes != next.routing.routes || before.fabric != next.fabric) {
      known.loop = loop;
    }
    return known;
  }
  const bool has_same_routes = Align(before.routing.routes, next.fabric) == next.routing.routes;
  return has_same_routes ? known : LaneCheck{.result = kPending};
}

}  // namespace

LaneMonitor::LaneMonitor(FabricMonitor& monitor, int probe_rate)
    : monitor_(monitor), pace_{.probes_per_second = kShareOfProbeRate * probe_rate} {}

void LaneMonitor::Fill(const Map& base, const std::shared_ptr<Map>& draft, Cycle loop) {
  const std::shared_ptr<const Map> last = std::exchange(map_, draft);
  loop_ = std::move(loop);
  if (loop_.empty()) {
    result_ = {};
    return Restart();
  }
  result_ = last ? CarryOver(result_, *last, *draft, loop_)
                 : CarryOver(base.lane_check, base, *draft, loop_);
  if (!last && result_ == LaneCheck()) result_.result = LaneCheck::Result::kPending;
  draft->lane_check = result_;
  if (!last || last->routing.routes != draft->routing.routes || last->fabric != draft->fabric) {
    Restart();
  }
}

void LaneMonitor::Restart() {
  survey_.reset();
  probe_at_ = loop_.empty() ? kNever : Clock::now();
  if (!loop_.empty() && result_.lanes > 0) probe_at_ += kRepeatDelay;
}

bool LaneMonitor::Probe() {
  using enum LaneCheck::Result;
  const Clock::time_point start = Clock::now();
  // The SA answers slowly, and perhaps for other routes, while the master sweeps. A pending result
  // does not wait, since the sweeps may never end.
  if (monitor_.IsMasterBusy() && result_.result != kPending) {
    probe_at_ = start + kSweepWait;
    return false;
  }
  if (!survey_) {
    survey_.emplace(map_, loop_);
    queries_.emplace(monitor_);
  }
  const std::uint64_t before = monitor_.probes_sent();
  survey_->Step(*queries_);
  // The survey takes at most half of the time, even if the SA is slow or silent.
  const Clock::time_point end = Clock::now();
  probe_at_ = std::max<Clock::time_point>(start + pace_.TimeFor(monitor_.probes_sent() - before),
                                          end + (end - start));

  const LaneCheck found = survey_->result();
  const bool is_done = survey_->is_done();
  if (is_done) {
    survey_.reset();
    probe_at_ = found.result == kNotExamined ? end + kSurveyRetryDelay : kNever;
  }
  // An earlier result for these routes stays until a survey has found out more.
  const bool is_news = found.result == kNotExamined ? result_.result == kPending
                       : found.result == kNoLoop    ? is_done || result_.result != kNoLoop
                                                    : found.result == kLoop;
  return is_news && std::exchange(result_, found) != found;
}

}  // namespace mapperd
