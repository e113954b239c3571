// The plug-in's side of a hand-over. It keeps the SA from handing out paths without the service
// levels that the switches' routes may need, and gives the subnet back to OpenSM's old engine if
// the daemon refuses it. The daemon decides, since only it knows whether the routes are its own.
#pragma once

#include <optional>
#include <string>

#include "core/fabric/opensm_facts.h"
#include "core/handover/engine_settings.h"
#include "mapperd/opensm/logic/extensions.h"

struct osm_opensm;

namespace mapperd::opensm {

// Every call needs OpenSM's lock.
class Handover final : public TakeOverCheck {
 public:
  explicit Handover(osm_opensm* opensm);

  void Examine(const Routes& routes) override;
  bool IsWaiting() const override { return is_waiting_; }
  void Describe(ToDaemon_LftSnapshot& snapshot) const override;
  std::string fault() const override { return fault_; }
  bool OnWave(const Routes& routes) override;
  bool OnMessage(const ToPlugin& message) override;
  bool OnTick(Clock::time_point now) override;

 private:
  bool HasSignsOfLanes() const;
  bool RestoreOldEngines(std::string_view reason);

  osm_opensm* const opensm_;
  const OldEngines old_engines_;
  OpenSmFacts facts_;
  bool is_waiting_ = false;
  bool has_met_daemon_ = false;
  bool is_last_wave_ = false;
  std::optional<Clock::time_point> waiting_since_;
  std::string fault_;
};

}  // namespace mapperd::opensm
