// The coordinator's work for a quiet fabric: sending routes home, spreading routes over a new
// switch's cables, advising a rebalance, and comparing samples of the LFTs with the map.
#pragma once

#include "mapperd/coordinator/committer.h"
#include "mapperd/coordinator/map_builder.h"

namespace mapperd {

// Only for the coordinator's thread.
class BackgroundWork {
 public:
  struct Parts {
    StatusRegistry& registry;
    FabricMonitor& monitor;
    MapBuilder& builder;
    Committer& committer;
    Installer& installer;
  };
  explicit BackgroundWork(Parts parts) : parts_(parts) {}

  void NoteNewMap();  // Its routes may be improved once the fabric is quiet.

  // NextRun() and Run() need a committed map that is in sync with the fabric, and
  // FabricMonitor::seen() must not be null.
  Clock::time_point NextRun() const;
  void Run();  // Does what is due.

 private:
  Clock::time_point NextImprovement() const;
  void ImproveRoutes(RouteUpdater& updater);
  void SampleLfts();

  const Parts parts_;
  Clock::time_point improve_at_ = kNever;
};

}  // namespace mapperd
