// Runs a local sweep inside the real OpenSM. After a discovery of a few switches, it calls OpenSM's
// own managers in the order of a full sweep, and reports the same events. Each manager looks at the
// whole subnet, but sends only what differs. Reading opensm.conf, checking the LID table after a
// failed Set and dumping the SA's database are left to OpenSM's own sweeps.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "mapperd/opensm/logic/local_sweeps.h"
#include "mapperd/opensm/opensm_subnet.h"

namespace mapperd::opensm {

class LocalSweeper {
 public:
  LocalSweeper(osm_opensm* opensm, OpenSmSubnet& subnet) : opensm_(*opensm), subnet_(subnet) {}

  // Call it without OpenSM's lock, while OpenSM's own sweeps are blocked. After an error or
  // anything unusual it asks for a full sweep, and makes no further port Active.
  void Run(const LocalSweep& sweep);

 private:
  absl::Status RunSteps(const LocalSweep& sweep);
  absl::Status FinishStep() const;
  absl::StatusOr<bool> WriteTables();
  absl::Status ActivateLinks(bool has_rerouted);
  bool HasInactiveSwitchLink() const;
  std::vector<Lid> GroupsOfInactivePorts() const;
  void AnnounceNewPorts();

  osm_opensm& opensm_;
  OpenSmSubnet& subnet_;
};

}  // namespace mapperd::opensm
