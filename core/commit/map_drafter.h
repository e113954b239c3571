// Drafts each next map for CommitMachine: the fabric as it is now seen, with its hold-downs and
// routes. Pure: the time is passed in, and must not decrease.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "core/commit/map_tracker.h"
#include "core/commit/route_improver.h"
#include "core/routing/hold_down.h"
#include "core/util/parallel.h"

namespace mapperd::commit {

// One thread at a time may use it.
class MapDrafter {
 public:
  struct Options {
    std::string cluster;
    std::chrono::milliseconds hold_down{};
    std::chrono::milliseconds forget_after{};
    ParallelFor parallel = Serially;
  };
  // What to do with another engine's routes: keep them, replace them with new routes, or decline.
  enum class TakeOver { kKeep, kReplace, kRefuse };
  struct Inputs {
    const MapTracker& maps;
    const Fabric& seen;  // The nodes and links that are present.
    Now now;
    std::span<const std::shared_ptr<const HostReport>> reports;
    bool is_sweeping = false;   // The master SM is in a heavy sweep.
    bool may_take_over = true;  // Another engine's routes may be adopted.
    // Judges a draft that has just adopted another engine's routes. Null means kKeep.
    std::function<TakeOver(const Map& adopted)> judge_take_over;
    // Reads the present switches' LFTs, for a first map that has no LFT snapshot to start from. If
    // it is null, the LFTs count as blank.
    std::function<std::vector<Table>()> read_tables;
    // If set, it is called between the fabric's update and the routing, to time those steps.
    std::function<void(EpochRecord&)> on_fabric_updated;
  };

  explicit MapDrafter(Options options);

  // Continues from a map that was drafted elsewhere. Call it for BaseReplaced, and when this
  // candidate starts to probe.
  void Restart(const MapPtr& base);

  // The local master SM's rules for paths. Null if that master has gone, which also ends its
  // report of unhealthy ports.
  void SetRules(std::shared_ptr<const PathRules> rules);
  // Keeps the map's PathRules and unhealthy links for the next 30 seconds, even if no local master
  // SM reports them. That covers a restart of OpenSM.
  void KeepRulesForNow(Instant now);
  // All the ports that the master SM marks unhealthy. Returns whether the set has changed, in which
  // case the machine needs RedraftNeeded.
  bool SetUnhealthyPorts(std::set<PortId> ports);

  // Drafts a map of route mode, and returns FabricDrafted or HistoryNeeded. Returns nothing if it
  // declines, because the switches hold another engine's routes that it may not take over. It never
  // declines while the switches hold mapperd's own routes, since nobody else would repair those.
  std::optional<Event> DraftForCommit(const Inputs& inputs);
  // Returns nothing if it declines.
  std::optional<ProvisionalDrafted> DraftProvisional(const Inputs& inputs);
  // Drafts a map of observe mode. `fill_routes` sets its routes, and may set the cause.
  using FillRoutes = std::function<void(const Map& base, Map& next, std::string& cause)>;
  FabricDrafted DraftObserved(const Inputs& inputs, const FillRoutes& fill_routes) const;
  // While the machine is in sync, DraftForCommit() is also due at this time.
  Instant NextHoldDownEnd() const { return holds_.NextRelease().value_or(tree::kNoTime); }

  // Looks for new cables in the last draft. Call it once that draft is on its way to the switches.
  void NoteNewCables(Instant now);
  // Proposes the moves that wait for a quiet fabric, such as sending routes home.
  RouteImprover& improver() { return improver_; }

 private:
  enum class Result { kRouted, kNeedsHistory, kDeclined };
  struct Draft {
    std::shared_ptr<Map> map;
    EpochRecord record;
    Result result = Result::kDeclined;
  };

  // A first map may be made while another engine still routes. Until the switches have been given
  // that map, whatever they hold is that engine's.
  enum class FirstInstall { kAwaited, kBegun, kDone };

  void ResumeFrom(const MapPtr& base);
  std::shared_ptr<Map> Observe(const Map& base, const Inputs& inputs) const;
  Draft MakeDraft(const Inputs& inputs, bool can_commit);
  Draft DraftFrom(const Map& base, const Inputs& inputs, bool can_commit);
  void RouteFirstMap(const Inputs& inputs, Draft& draft);
  void ReconcileWithSnapshot(const Inputs& inputs, bool can_commit, Draft& draft);
  void TakeOverRoutes(const Inputs& inputs, Routing found, std::string cause, Draft& draft);

  const Options options_;
  std::shared_ptr<const PathRules> rules_;
  std::optional<std::set<PortId>> unhealthy_ports_;  // Empty until the master SM reports them.
  Instant rules_expire_at_;
  bool awaits_first_plugin_ = false;  // No plug-in has connected since the first map.
  FirstInstall first_install_ = FirstInstall::kDone;
  bool has_declined_ = false;
  HoldDown holds_;
  MapPtr last_draft_ = std::make_shared<const Map>();  // Ahead of the base while commits fail.
  RouteImprover improver_;
};

}  // namespace mapperd::commit
