// Keeps Map::lane_check up to date in observe mode. It sends nothing unless the switches' routes
// have a credit loop on one lane.
#pragma once

#include <memory>
#include <optional>

#include "core/handover/lane_survey.h"
#include "mapperd/handover/lane_queries.h"

namespace mapperd {

// Use it from the monitor's thread.
class LaneMonitor {
 public:
  LaneMonitor(FabricMonitor& monitor, int probe_rate);

  // Sets the lane check of `draft`, which follows `base` and has `loop` on one lane. Keeps a
  // pointer to `draft`, whose fabric and routes must not change afterwards.
  void Fill(const Map& base, const std::shared_ptr<Map>& draft, Cycle loop);
  // Starts again, since the master SM may have assigned other service levels to the same routes.
  void Restart();

  Clock::time_point NextProbe() const { return probe_at_; }
  // Needs the monitor's seen(). Returns whether the next Fill() will give a different result.
  bool Probe();

 private:
  FabricMonitor& monitor_;
  const Pace pace_;
  std::shared_ptr<const Map> map_;  // The last draft.
  Cycle loop_;
  LaneCheck result_;
  std::optional<LaneSurvey> survey_;
  std::optional<LaneQueries> queries_;
  Clock::time_point probe_at_ = kNever;
};

}  // namespace mapperd
