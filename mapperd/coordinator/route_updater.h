// Computes the routes of route mode: repairs, hold-downs, taking over another engine's routes, and
// the improvements that wait for a quiet fabric.
#pragma once

#include <map>

#include "core/commit/map_tracker.h"
#include "core/routing/hold_down.h"
#include "mapperd/coordinator/rebalance_advisor.h"
#include "mapperd/monitor/fabric_monitor.h"

namespace mapperd {

// Only for the coordinator's thread.
class RouteUpdater {
 public:
  RouteUpdater(std::chrono::milliseconds hold_down, FabricMonitor& monitor,
               StatusRegistry& registry);

  void Restart(commit::MapPtr base);  // Continues from a map that was routed elsewhere.

  struct Inputs {
    const Map& base;
    bool has_own_routes = false;      // The routes of `base` are mapperd's.
    bool has_fabric_changed = false;  // Since `base`.
    const std::optional<commit::PendingSnapshot>& snapshot;
    bool can_commit = false;     // If not, the draft is provisional, and no route goes home.
    bool may_take_over = false;  // Another engine's routes in the snapshot may be adopted.
  };
  enum class Result {
    kRouted,
    kNeedsHistory,  // Only the history can tell whether the snapshot holds another engine's routes.
    kDeclined,      // The snapshot holds another engine's routes, which may not be taken over.
  };
  // Sets the hold-downs of `draft`, and sets its routes by repairing those of `inputs.base`. May
  // set `cause`. Keeps a pointer to `draft`, whose fabric must not change afterwards.
  Result FillRoutes(const Inputs& inputs, const std::shared_ptr<Map>& draft, std::string& cause);
  // Looks for new cables in the last draft. Call it once that draft is on its way to the switches.
  void NoteNewCables();
  Clock::time_point NextHoldDownEnd() const { return holds_.NextRelease().value_or(kNever); }

  // Routes that should move although nothing broke, if there are any.
  struct Improvement {
    Routing routing;
    std::string cause;
  };
  std::optional<Improvement> Improve(const Map& map);
  void UndoImprovement();  // The last Improvement was not installed.
  Clock::time_point NextRespread() const { return respread_at_; }

  // Asks the RebalanceAdvisor to estimate the gain of a rebalance, if there has been a reason since
  // the last call, such as a new cable or a takeover.
  void Advise(commit::MapPtr map);
  void WithdrawAdvice() { advisor_.Withdraw(); }

 private:
  enum class Advice { kNone, kIfWorthIt, kAlways };

  void FillFirst(const Inputs& inputs, Map& next, std::string& cause);

  const std::chrono::milliseconds hold_down_;
  FabricMonitor& monitor_;

  HoldDown holds_;
  commit::MapPtr last_draft_;   // It is ahead of the base map while commits fail.
  commit::MapPtr noted_draft_;  // The last draft that NoteNewCables has examined.
  // A new switch is routed as soon as its first cable is up. While the switch counts as new, its
  // routes are rebalanced whenever another of its cables comes up.
  std::map<Guid, Clock::time_point> new_until_;
  std::set<PortId> inactive_cables_;  // Later cables that are not Active yet.
  std::set<Guid> to_respread_;
  std::set<Guid> respread_;  // By the last Improvement.
  Clock::time_point respread_at_ = kNever;
  Advice advice_ = Advice::kIfWorthIt;
  RebalanceAdvisor advisor_;
};

}  // namespace mapperd
