// Drafts each next map, but for its routes.
#pragma once

#include <memory>
#include <span>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "core/fabric/map.h"

namespace mapperd {

// For one thread.
class MapBuilder {
 public:
  explicit MapBuilder(const Settings& settings) : settings_(settings) { Extend(); }  // It is kept.

  // The rules for paths, as the master beside this node last told them. Null: it has gone.
  void SetRules(std::shared_ptr<const PathRules> rules) { rules_ = std::move(rules); }
  // With no such master the map's rules outlast this call by a while, as through its restart.
  void Extend();

  // The fabric of `base`, brought up to `seen` and to the agents' reports. It has no policy and no
  // rules, as befits observe mode.
  std::shared_ptr<Map> Observed(const Map& base, const Fabric& seen,
                                std::span<const std::shared_ptr<const HostReport>> reports) const;
  // Makes that a map of route mode.
  void MakeRouted(const Map& base, const Policy& policy, bool is_beside_master, Map& next) const;

 private:
  const Settings& settings_;
  std::shared_ptr<const PathRules> rules_;
  Clock::time_point rules_lapse_at_;
};

// Why `next` follows `committed`, for the history, as far as that lies outside the routes.
std::string CauseOf(const Map& committed, const Map& next);

// Whether all that differs is hosts that have returned, and that no job can use yet: they are not
// Active, or else some have no route from their own switch.
bool OnlyAwaitsActivation(const Fabric& before, const Fabric& after);
bool OnlyAwaitsRoutes(const Fabric& before, const Map& after);

}  // namespace mapperd
