#include "mapperd/handover/handover_gate.h"

#include "core/fabric/labels.h"
#include "core/handover/engine_settings.h"
#include "core/util/printable.h"
#include "core/verify/disturbance.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using Action = HandoverVerdict::Action;
using Check = HandoverVerdict::Check;

constexpr std::chrono::hours kAdaptiveLossShownFor{24};
// A draft of route mode may read every LFT, so one that keeps being refused is not hurried.
constexpr std::chrono::milliseconds kRedraftDelay{500};

// Says who routes the subnet after a refusal.
std::string DescribeFallback(const OpenSmFacts& plugin) {
  if (plugin.version.empty()) {
    return "OpenSM has an older plug-in, which cannot go back to another engine, so mapperd takes "
           "over if a route breaks";
  }
  const std::string engine =
      plugin.old_engine.empty() ? kDefaultEngines : Printable(plugin.old_engine);
  if (!plugin.may_need_lanes) {
    return fmt::format(
        "OpenSM leaves the tables alone until they need a repair, and then routes "
        "with {}",
        engine);
  }
  return fmt::format("OpenSM routes with {} meanwhile",
                     EngineUsesLanes(plugin.old_engine) ? engine : kDefaultEngines);
}

Problem ProblemOfRefusal(const Fabric& fabric, const HandoverVerdict::Obstacle& obstacle,
                         const std::optional<OpenSmFacts>& plugin) {
  std::string message =
      fmt::format("mapperd has not taken over the routes, and only observes: {}. {}",
                  obstacle.summary, obstacle.next_step);
  if (plugin) message += ". " + DescribeFallback(*plugin);
  return {obstacle.check == Check::kAdaptiveRouting ? ProblemKind::kAdaptiveRouting
                                                    : ProblemKind::kHandoverRefused,
          std::move(message), SubjectsOf(fabric, obstacle.nodes)};
}

}  // namespace

HandoverGate::HandoverGate(const Settings& settings, FabricMonitor& monitor, Verifier& verifier,
                           StatusRegistry& registry)
    : settings_(settings), monitor_(monitor), verifier_(verifier), registry_(registry) {}

void HandoverGate::SetPlugin(std::optional<OpenSmFacts> facts) {
  plugin_ = std::move(facts);
  must_route_ = has_refused_plugin_ = has_refusal_to_send_ = false;
}

HandoverFacts HandoverGate::CommonFacts() const {
  // Other subnets are no reason to refuse this one. The installer turns their plug-ins away.
  return {.opensm_version = plugin_ ? plugin_->version : "",
          .plugin = plugin_,
          .other_subnets = std::vector<Guid>(),
          .must_route = must_route_,
          .take_over_adaptive = settings_.take_over_adaptive,
          .take_over_unsupported = settings_.take_over_unsupported};
}

bool HandoverGate::MayTakeOver() const {
  if (is_refusing_) return false;
  // The other obstacles depend on the LFTs, and are left to JudgeAdopted().
  const Fabric& seen = *monitor_.seen();
  return AdaptiveSwitches(seen).empty() ||
         std::ranges::count(JudgeHandover(seen, CommonFacts()).obstacles, Check::kAdaptiveRouting,
                            &HandoverVerdict::Obstacle::check) == 0;
}

Action HandoverGate::JudgeAdopted(const Map& base, const Map& adopted) {
  HandoverFacts facts = CommonFacts();
  facts.tables = verifier_.Check(adopted.fabric, adopted.routing.routes);
  // That lanes were in use counts even if the routes have changed since. That they were not, only
  // for the same routes.
  if (base.lane_check.result != LaneCheck::Result::kLoop ||
      Compare(base.fabric, base.routing.routes, adopted.fabric, adopted.routing.routes).moved ==
          0) {
    facts.lanes = base.lane_check;
  }
  return JudgeHandover(adopted.fabric, facts).action;
}

void HandoverGate::OnObserved(const Map& base, const std::shared_ptr<Map>& draft,
                              std::string& cause) {
  is_routing_ = are_notes_due_ = false;
  const Fabric& fabric = draft->fabric;
  HandoverFacts facts = CommonFacts();
  facts.tables = verifier_.Check(fabric, draft->routing.routes);
  draft->knows_virtual_ports = true;
  if (!lanes_) lanes_.emplace(monitor_, settings_.probe_rate);
  lanes_->Fill(base, draft, facts.tables->host_credit_loop);
  if (!IsSurveying() && draft->lane_check.result == LaneCheck::Result::kPending) {
    draft->lane_check = {};
  }
  facts.lanes = draft->lane_check;
  if (cause.empty() && draft->lane_check != base.lane_check) cause = "examined the virtual lanes";
  if (cause.empty() && !base.knows_virtual_ports) cause = "read the ports' capabilities";

  if (settings_.mode == Mode::kObserve || has_refused_plugin_)
    NoteAdaptiveLoss(base.fabric, fabric);
  std::vector<Problem> problems;
  if (settings_.mode == Mode::kRoute) {
    const HandoverVerdict verdict = JudgeHandover(fabric, facts);
    for (const HandoverVerdict::Obstacle& obstacle : verdict.obstacles) {
      problems.push_back(ProblemOfRefusal(fabric, obstacle, plugin_));
    }
    // A repair by the old engine removes this obstacle, but the plug-in then takes no routes.
    if (problems.empty() && has_refused_plugin_ && !lost_adaptive_.empty()) {
      problems.emplace_back(ProblemKind::kHandoverRefused,
                            "mapperd has not taken over the routes, and only observes: OpenSM has "
                            "gone back to its own engine. Restart OpenSM to hand the routes over");
    }
    is_refusing_ = !problems.empty();
    must_route_ = verdict.must_route;
    if (!is_refusing_) redraft_at_ = std::min(redraft_at_, Clock::now() + kRedraftDelay);
    if (is_refusing_ && plugin_ && !plugin_->version.empty() &&
        !std::exchange(has_refused_plugin_, true)) {
      has_refusal_to_send_ = true;
    }
  }
  if (!lost_adaptive_.empty()) problems.push_back(ProblemOfAdaptiveLoss(fabric));
  std::vector<std::string> notes;
  if (auto gap = DescribeLaneGap(*facts.tables, *draft)) notes.push_back(*std::move(gap));
  Post(std::move(problems), std::move(notes));
}

void HandoverGate::NoteAdaptiveLoss(const Fabric& before, const Fabric& after) {
  for (const Guid node : AdaptiveSwitches(before)) {
    const Node* now = after.Find(node);
    if (now && !now->adaptive && lost_adaptive_.insert(node).second) {
      forget_loss_at_ = Clock::now() + kAdaptiveLossShownFor;
    }
  }
  std::erase_if(lost_adaptive_, [&](Guid node) {
    const Node* now = after.Find(node);
    return !now || now->adaptive;
  });
}

Problem HandoverGate::ProblemOfAdaptiveLoss(const Fabric& fabric) const {
  const std::vector<Guid> switches(lost_adaptive_.begin(), lost_adaptive_.end());
  const char* const explanation =
      settings_.mode == Mode::kRoute
          ? "OpenSM turns it off when it writes the tables for a repair. To have it again, go back "
            "to observe mode and to the subnet manager that set it up"
          : "A subnet manager that lacks it turns it off by writing the tables: see which one is "
            "master. If you turned it off yourself, restart mapperd to clear this";
  return {ProblemKind::kAdaptiveRoutingLost,
          fmt::format("adaptive routing has gone off in {}. {}", ListSome(fabric, switches),
                      explanation),
          SubjectsOf(fabric, switches)};
}

void HandoverGate::OnRouted() {
  lanes_.reset();
  is_refusing_ = has_refused_plugin_ = false;
  lost_adaptive_.clear();
  redraft_at_ = forget_loss_at_ = kNever;
  // A later draft may be a repair, which must not wait for the notes.
  are_notes_due_ = std::exchange(is_routing_, true);
  if (!are_notes_due_) PostNotesOfRouteMode();
}

void HandoverGate::PostNotesOfRouteMode() {
  std::vector<std::string> notes;
  const HandoverVerdict verdict = JudgeHandover(*monitor_.seen(), CommonFacts());
  for (const auto* list : {&verdict.obstacles, &verdict.warnings}) {
    for (const HandoverVerdict::Obstacle& obstacle : *list) {
      if (obstacle.check != Check::kAdaptiveRouting) notes.push_back(obstacle.summary);
    }
  }
  Post({}, std::move(notes));
}

void HandoverGate::OnSweep() {
  if (lanes_) lanes_->Restart();
}

void HandoverGate::Pause() {
  lanes_.reset();
  is_refusing_ = is_routing_ = are_notes_due_ = false;
  lost_adaptive_.clear();
  redraft_at_ = forget_loss_at_ = kNever;
  registry_.SetProblems(StatusRegistry::Topic::kAdaptive, {});
  registry_.SetNotes(StatusRegistry::Topic::kAdaptive, {});
}

void HandoverGate::Post(std::vector<Problem> problems, std::vector<std::string> notes) {
  const Fabric& seen = *monitor_.seen();
  if (const std::vector<Guid> adaptive = AdaptiveSwitches(seen); !adaptive.empty()) {
    notes.push_back(fmt::format(
        "routes are approximate: adaptive routing may be on in {}, where packets can leave by "
        "other ports than the tables give",
        ListSome(seen, adaptive)));
  }
  registry_.SetProblems(StatusRegistry::Topic::kAdaptive, std::move(problems));
  registry_.SetNotes(StatusRegistry::Topic::kAdaptive, std::move(notes));
}

// With the plug-in as its engine, the SA no longer gives the service levels for which the old
// engine made the routes. A survey would then lose the evidence that they need lanes.
// After a refusal, routes that need lanes have their engine again.
bool HandoverGate::IsSurveying() const { return lanes_ && (!plugin_ || has_refused_plugin_); }

Clock::time_point HandoverGate::NextProbe() const {
  if (are_notes_due_) return {};
  return std::min({redraft_at_, forget_loss_at_, IsSurveying() ? lanes_->NextProbe() : kNever});
}

bool HandoverGate::Probe() {
  if (std::exchange(are_notes_due_, false)) PostNotesOfRouteMode();
  const Clock::time_point now = Clock::now();
  if (now >= forget_loss_at_) {
    lost_adaptive_.clear();
    forget_loss_at_ = kNever;
    return true;
  }
  if (now >= redraft_at_) {
    redraft_at_ = kNever;
    return true;
  }
  return IsSurveying() && now >= lanes_->NextProbe() && lanes_->Probe();
}

}  // namespace mapperd
