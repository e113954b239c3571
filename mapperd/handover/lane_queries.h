// Answers a LaneSurvey from the live fabric: service levels from the subnet administrator's path
// records, and lanes from the switches. It sends only Get requests.
#pragma once

#include <map>

#include "core/handover/lane_survey.h"
#include "mapperd/monitor/fabric_monitor.h"

namespace mapperd {

// Use it from the monitor's thread, while the monitor's seen() is set.
class LaneQueries final : public LaneSource {
 public:
  explicit LaneQueries(FabricMonitor& monitor) : monitor_(monitor) {}

  std::vector<std::optional<std::uint8_t>> ServiceLevels(std::span<const Path> paths) override;
  std::vector<std::optional<LaneTable>> LaneTables(std::span<const Crossing> crossings) override;

 private:
  void ReadOperationalLanes(std::span<const Crossing> crossings);

  FabricMonitor& monitor_;
  std::map<PortId, int> operational_lanes_;
};

}  // namespace mapperd
