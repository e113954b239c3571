// Decides when a sweep need only read the switches that have changed.
//
// OpenSM answers each trap by reading the whole fabric. While local sweeps are allowed, a trap
// starts no sweep of OpenSM's. The switch is queued here instead, and the next local sweep reads
// all the queued switches. A local sweep never overlaps another sweep, and none starts while a full
// sweep is due.
#pragma once

#include <memory>
#include <set>

#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

// What one local sweep reads.
struct LocalSweep {
  std::set<Guid> switches;  // OpenSM may not know them all.
  // The daemon's latest directed routes, since OpenSM's own may cross a link that has failed. A
  // switch that has none may be dead, and is left to a full sweep. Never null.
  std::shared_ptr<const SwitchPaths> paths;
};

class LocalSweeps {
 public:
  explicit LocalSweeps(Subnet& subnet) : subnet_(subnet) {}

  // Call it whenever `is_wanted` may have changed, and a few times a second. Starts a full sweep if
  // the queued switches cannot have a local one, and for the audit.
  void Update(bool is_wanted);

  // Sees to a sweep of a switch whose ports have changed. Returns false, and does nothing, unless
  // local sweeps are allowed.
  bool Add(Guid node);
  // A wave with these paths has arrived.
  void OnWave(std::shared_ptr<const SwitchPaths> paths);

  bool IsDue() const;
  void OnLocalSweepStart() { phase_ = Phase::kLocal; }
  LocalSweep Take();

  void OnFullSweepStart();
  void OnDiscovered();
  void OnSweepEnd() { phase_ = Phase::kIdle; }

  // These two stay true if the sweep ends early, since OpenSM then reports no end.
  bool is_sweeping() const { return phase_ != Phase::kIdle; }
  bool is_in_full_sweep() const { return phase_ >= Phase::kFullDiscovery; }

 private:
  enum class Phase { kIdle, kLocal, kFullDiscovery, kFullSetup };

  void StartFullSweep();
  bool RestartDiscovery();

  Subnet& subnet_;
  bool is_allowed_ = false;
  Phase phase_ = Phase::kIdle;
  std::set<Guid> queued_;
  std::shared_ptr<const SwitchPaths> paths_ = std::make_shared<const SwitchPaths>();
  Clock::time_point audit_at_ = kNever;

  // Of the present full sweep.
  int restarts_ = 0;
  std::vector<SwitchLink> links_at_start_;
};

}  // namespace mapperd::opensm
