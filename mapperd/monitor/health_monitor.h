// Keeps the board's Health: it follows the fabric's changes, and reads counters in the background.
#pragma once

#include <memory>
#include <vector>

#include "common/base/clock.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/monitor/health_log.h"
#include "mapperd/monitor/round_robin.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// For one thread.
class HealthWatch {
 public:
  explicit HealthWatch(StatusRegistry& registry) : registry_(registry) {}

  // The fabric as it is now. Costs nothing: the work waits for Post, so that no repair does.
  void See(std::shared_ptr<const Fabric> fabric, std::vector<Duplicate> duplicates);
  void Post();
  void Forget();  // This daemon probes no more.

  bool is_catching_up() const { return !is_barred_ && log_.is_catching_up(); }
  // Reads the counters at the rota's next few switches. Needs a fabric.
  void TakeTurn(RoundRobin& rota, Prober& prober, const Interrupted& interrupted);

 private:
  StatusRegistry& registry_;
  HealthLog log_;
  std::shared_ptr<const Fabric> fabric_;  // The last that the log knows of.
  std::vector<std::pair<std::shared_ptr<const Fabric>, Time>> later_;
  std::vector<Duplicate> duplicates_;
  std::shared_ptr<const Health> posted_;
  Clock::time_point post_at_;
  bool is_barred_ = false;  // From all counters, by the local port's partitions.
};

}  // namespace mapperd
