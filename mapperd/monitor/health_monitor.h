// Keeps the Health in the StatusRegistry up to date. It feeds a HealthLog with the fabric's
// changes, and with counters that it reads in the background.
#pragma once

#include <memory>
#include <vector>

#include "common/base/clock.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/monitor/health_log.h"
#include "mapperd/monitor/probe_budget.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Use it from one thread.
class HealthMonitor {
 public:
  explicit HealthMonitor(StatusRegistry& registry) : registry_(registry) {}

  // Queues the current fabric. The work is deferred to Publish(), so that it never delays a repair.
  void NoteFabric(std::shared_ptr<const Fabric> fabric, std::vector<Duplicate> duplicates);
  // Logs the queued fabrics, and updates the registry if an update is due.
  void Publish();
  void Forget();  // Clears everything, when this daemon stops probing.

  bool is_catching_up() const { return !is_denied_ && log_.is_catching_up(); }
  // Reads the counters at the next few switches of `schedule`. NoteFabric() must have been called.
  void ReadCounters(RoundRobin& schedule, Prober& prober, const Interrupted& interrupted);

 private:
  StatusRegistry& registry_;
  HealthLog log_;
  std::shared_ptr<const Fabric> fabric_;  // The last fabric given to the log.
  std::vector<std::pair<std::shared_ptr<const Fabric>, Time>> queued_;
  std::vector<Duplicate> duplicates_;
  std::shared_ptr<const Health> published_;
  Clock::time_point publish_at_;
  bool is_denied_ = false;  // The local port cannot read counters.
};

}  // namespace mapperd
