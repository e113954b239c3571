// Drafts each next map from the monitor's view of the fabric and the agents' reports. The routes
// come from a RouteUpdater in route mode, and from the switches' own LFTs in observe mode.
#pragma once

#include <memory>
#include <span>

#include "core/commit/map_tracker.h"
#include "mapperd/coordinator/route_updater.h"
#include "mapperd/monitor/lft_reader.h"

namespace mapperd {

// Only for the coordinator's thread. The settings, the monitor and the verifier must outlive it.
class MapBuilder {
 public:
  using Reports = std::span<const std::shared_ptr<const HostReport>>;

  MapBuilder(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
             StatusRegistry& registry);

  // Exactly one of these two is not null. Observe mode has the LftReader. So does route mode, while
  // it declines to take over the routes of switches that may route adaptively.
  RouteUpdater* route_updater() { return lft_reader_ ? nullptr : &*route_updater_; }
  LftReader* lft_reader() { return lft_reader_ ? &*lft_reader_ : nullptr; }

  void Restart(const commit::MapPtr& base);  // Continues from a map drafted elsewhere.
  void Pause();                              // This node no longer probes the fabric.
  void WithdrawAdvice();                     // Removes the note that advises a rebalance.

  // The local master SM's rules for paths. Null if that master has gone.
  void SetRules(std::shared_ptr<const PathRules> rules) { rules_ = std::move(rules); }
  // Keeps the PathRules in the map for the next 30 seconds, even with no local master SM. That
  // covers a restart of OpenSM.
  void KeepRulesForNow();

  // For both methods, FabricMonitor::seen() must not be null. DraftForCommit() returns
  // FabricDrafted or HistoryNeeded.
  commit::Event DraftForCommit(const commit::MapTracker& maps, Reports reports,
                               Stopwatch& stopwatch);
  commit::ProvisionalDrafted DraftProvisional(const commit::MapTracker& maps, Reports reports);

 private:
  struct Draft {
    std::shared_ptr<Map> map;
    EpochRecord record;
    RouteUpdater::Result result = RouteUpdater::Result::kDeclined;
  };

  std::shared_ptr<Map> Observe(const Map& base, Reports reports) const;
  Draft Route(const commit::MapTracker& maps, Reports reports, bool can_commit,
              Stopwatch& stopwatch);
  void SetDeclined(bool has_declined, const std::vector<Guid>& adaptive);

  const Settings& settings_;
  FabricMonitor& monitor_;
  Verifier& verifier_;
  StatusRegistry& registry_;
  std::shared_ptr<const PathRules> rules_;
  Clock::time_point rules_expire_at_;
  bool awaits_first_plugin_ = false;  // No plug-in has been given any routes by mapperd so far.
  std::optional<RouteUpdater> route_updater_;  // In route mode.
  std::optional<LftReader> lft_reader_;
};

}  // namespace mapperd
