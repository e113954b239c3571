// The plug-in's side of a hand-over. The daemon decides, since only it knows whether the switches'
// routes are its own. Until then, the SA gives no paths if those routes may need service levels.
//
// After a refusal the tables stay as they are while they work, because a write turns adaptive
// routing off. A wave then still ends the refusal. The first sweep that finds the tables in need of
// a repair, or of lanes, gives the subnet to OpenSM's own engines until OpenSM restarts.
#pragma once

#include <optional>
#include <string>

#include "core/fabric/opensm_facts.h"
#include "core/handover/engine_settings.h"
#include "core/handover/repair_watch.h"
#include "mapperd/opensm/logic/extensions.h"

struct osm_opensm;

namespace mapperd::opensm {

// Every call needs OpenSM's lock.
class Handover final : public TakeOverCheck {
 public:
  explicit Handover(osm_opensm* opensm);

  void Examine(const Routes& routes) override;
  bool OnDiscovered(const Routes& routes) override;
  bool IsWaiting() const override { return is_waiting_; }
  void Describe(ToDaemon_LftSnapshot& snapshot) const override;
  std::string fault() const override { return fault_; }
  bool OnWave(const Routes& routes) override;
  bool OnMessage(const ToPlugin& message) override;
  bool OnTick(Clock::time_point now) override;

 private:
  struct Refusal {
    std::string cause;
    RepairWatch watch;
  };

  bool HasSignsOfLanes() const;
  bool Refuse(std::string cause);
  bool RestoreOldEngines(std::string_view need);

  osm_opensm* const opensm_;
  const OldEngines old_engines_;
  const bool used_cache_;  // OpenSM's own use_ucast_cache, which the plug-in overrides.
  OpenSmFacts facts_;
  bool is_waiting_ = false;
  bool has_met_daemon_ = false;
  bool is_last_wave_ = false;
  std::optional<Clock::time_point> waiting_since_;
  std::optional<Refusal> refusal_;
  std::string fault_;
};

}  // namespace mapperd::opensm
