// Route mode's routes: what the next map's are, given what has happened and when.
#pragma once

#include <map>

#include "core/routing/holds.h"
#include "mapperd/coordinator/rebalance_advisor.h"
#include "mapperd/monitor/fabric_monitor.h"
#include "mapperd/store/store.h"

namespace mapperd {

// Whether the map's routes are mapperd's. The switches may never have been given them.
bool HasOwnRoutes(const Map& map);

// For one thread.
class RouteUpdater {
 public:
  RouteUpdater(std::chrono::milliseconds hold_down, FabricMonitor& monitor,
               StatusRegistry& registry);

  void Restart(std::shared_ptr<const Map> latest);  // From a map that it did not make itself.

  // Gives `draft` its holds, and the routes of `map` repaired. `held` is what a new master found in
  // the switches, if that has yet to be weighed. With no `store` the result will be provisional,
  // and no route goes home. May set the cause. Keeps `draft`, whose fabric must not change.
  void Fill(const Map& map, const Routes* held, Store* store, const std::shared_ptr<Map>& draft,
            std::string& cause);
  // Whether `held` is another engine's work, which Fill would take over. Needs HasOwnRoutes(map).
  bool WouldTakeOver(const Map& map, const Routes& held, Store* store, Map draft) const;
  Clock::time_point NextRelease() const { return holds_.NextRelease().value_or(kNever); }

  // For when the fabric is quiet: routes that move though nothing broke, if any should.
  struct Tidied {
    Routing routing;
    std::string cause;
  };
  std::optional<Tidied> Tidy(const Map& map);
  void UndoTidy();  // What the last one made was not committed.
  Clock::time_point NextTidy() const { return respread_at_; }

  // Has the gain of a rebalance worked out, if something since the last call suggests one.
  void Advise(std::shared_ptr<const Map> map);
  void WithdrawAdvice() { advisor_.Withdraw(); }

 private:
  enum class Advice { kNone, kIfWorthIt, kAlways };

  void FillFirst(const Routes* held, Map& next, std::string& cause);

  void NoteNewCables(const Fabric& before, const Fabric& after);

  const std::chrono::milliseconds hold_down_;
  FabricMonitor& monitor_;

  HoldDown holds_;
  std::shared_ptr<const Map>
      stepped_;  // What the holds last saw: ahead of the map while commits fail.
  // A new switch is routed as soon as its first cable is up. For a while, its later cables have
  // those routes spread again.
  std::map<Guid, Clock::time_point> young_until_;
  std::set<PortId> inactive_cables_;  // Of those later ones.
  std::set<Guid> to_respread_;
  std::set<Guid> respread_;  // By the last Tidy.
  Clock::time_point respread_at_ = kNever;
  Advice advice_ = Advice::kIfWorthIt;
  RebalanceAdvisor advisor_;
};

}  // namespace mapperd
