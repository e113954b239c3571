// The daemon's side of a hand-over. It gathers the facts for JudgeHandover(), tells route mode
// whether it may take the routes over, and posts what stands in the way. It also adds those facts
// to the maps of observe mode, where `mapctl preflight` reads them.
#pragma once

#include <optional>
#include <set>

#include "common/config/settings.h"
#include "core/handover/judge.h"
#include "core/verify/verifier.h"
#include "mapperd/handover/lane_monitor.h"

namespace mapperd {

// Only for the coordinator's thread. The arguments must outlive it.
class HandoverGate {
 public:
  HandoverGate(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
               StatusRegistry& registry);

  // What the local master's plug-in has reported, or nothing if that master has gone.
  void SetPlugin(std::optional<OpenSmFacts> facts);

  // Whether route mode should try a draft that may take over. Needs the monitor's seen().
  bool MayTakeOver() const;
  // Judges a draft of route mode that follows `base` and has adopted another engine's routes.
  HandoverVerdict::Action JudgeAdopted(const Map& base, const Map& adopted);

  // Call one of these for each draft: of observe mode, or of route mode. OnObserved() completes the
  // draft, may set `cause`, and keeps a pointer to the draft.
  void OnObserved(const Map& base, const std::shared_ptr<Map>& draft, std::string& cause);
  void OnRouted();
  void OnSweep();  // The master SM has swept or restarted.
  void Pause();    // This node no longer probes the fabric.

  // True once after each refusal that the plug-in must be told of.
  bool TakeRefusal() { return std::exchange(has_refusal_to_send_, false); }

  // Background work. Probe() needs the monitor's seen(), and returns whether a draft is needed.
  Clock::time_point NextProbe() const;
  bool Probe();

 private:
  HandoverFacts CommonFacts() const;
  bool IsSurveying() const;
  void NoteAdaptiveLoss(const Fabric& before, const Fabric& after);
  Problem ProblemOfAdaptiveLoss(const Fabric& fabric) const;
  void PostNotesOfRouteMode();
  void Post(std::vector<Problem> problems, std::vector<std::string> notes);

  const Settings& settings_;
  FabricMonitor& monitor_;
  Verifier& verifier_;
  StatusRegistry& registry_;

  std::optional<OpenSmFacts> plugin_;
  std::optional<LaneMonitor> lanes_;  // While the drafts are of observe mode.
  bool is_refusing_ = false;          // By the last draft of observe mode.
  bool is_routing_ = false;
  bool are_notes_due_ = false;
  bool must_route_ = false;          // By a verdict on this plug-in.
  bool has_refused_plugin_ = false;  // So OpenSM goes back to its old engine when it has to.
  bool has_refusal_to_send_ = false;
  std::set<Guid> lost_adaptive_;
  Clock::time_point forget_loss_at_ = kNever;
  Clock::time_point redraft_at_ = kNever;
};

}  // namespace mapperd
