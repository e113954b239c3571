// The daemon's shell around commit::MapDrafter: it supplies the clock and the monitor's view of the
// fabric. In observe mode it takes the routes from the switches' own LFTs.
#pragma once

#include <memory>
#include <span>

#include "core/commit/map_drafter.h"
#include "mapperd/handover/handover_gate.h"
#include "mapperd/monitor/lft_reader.h"

namespace mapperd {

// Only for the coordinator's thread. The settings, the monitor and the verifier must outlive it.
class MapBuilder {
 public:
  using Reports = std::span<const std::shared_ptr<const HostReport>>;

  MapBuilder(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
             StatusRegistry& registry);

  commit::MapDrafter& drafter() { return drafter_; }
  HandoverGate& gate() { return gate_; }
  // Observe mode has an LftReader. So does route mode, while the gate refuses the hand-over.
  // Otherwise the reader is null, and mapperd is routing.
  LftReader* lft_reader() { return lft_reader_ ? &*lft_reader_ : nullptr; }
  bool is_routing() const { return !lft_reader_; }

  void Pause();  // This node no longer probes the fabric.

  // For both methods, FabricMonitor::seen() must not be null. DraftForCommit() returns
  // FabricDrafted or HistoryNeeded.
  commit::Event DraftForCommit(const commit::MapTracker& maps, Reports reports,
                               Stopwatch& stopwatch);
  commit::ProvisionalDrafted DraftProvisional(const commit::MapTracker& maps, Reports reports);

 private:
  commit::MapDrafter::Inputs InputsOf(const commit::MapTracker& maps, Reports reports);
  void SetDeclined(bool has_declined);

  const Settings& settings_;
  FabricMonitor& monitor_;
  Verifier& verifier_;
  HandoverGate gate_;
  commit::MapDrafter drafter_;
  std::optional<LftReader> lft_reader_;
};

}  // namespace mapperd
