#include "mapperd/handover/handover_gate.h"

#include "core/fabric/labels.h"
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

Problem ProblemOfRefusal(const Fabric& fabric, const HandoverVerdict& verdict,
                         const HandoverVerdict::Obstacle& obstacle,
                         const std::optional<OpenSmFacts>& plugin) {
  std::string message =
      fmt::format("mapperd has not taken over the routes, and only observes: {}. {}",
                  obstacle.summary, obstacle.next_step);
  if (verdict.restores_old_engine) {
    message += fmt::format(". OpenSM routes with {} meanwhile", Printable(plugin->old_engine));
  } else if (plugin) {
    message +=
        ". OpenSM has the plug-in, and repairs no fault until you take mapperd out of its "
        "settings";
  }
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
  has_restored_old_engine_ = has_refusal_to_send_ = false;
}

HandoverFacts HandoverGate::CommonFacts() const {
  // Other subnets are no reason to refuse this one. The installer turns their plug-ins away.
  return {.opensm_version = plugin_ ? plugin_->version : "",
          .plugin = plugin_,
          .other_subnets = std::vector<Guid>(),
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

  std::vector<Problem> problems;
  if (settings_.mode == Mode::kRoute) {
    const HandoverVerdict verdict = JudgeHandover(fabric, facts);
    for (const HandoverVerdict::Obstacle& obstacle : verdict.obstacles) {
      problems.push_back(ProblemOfRefusal(fabric, verdict, obstacle, plugin_));
    }
    is_refusing_ = verdict.action == Action::kRefuse;
    if (!is_refusing_) redraft_at_ = std::min(redraft_at_, Clock::now() + kRedraftDelay);
    if (verdict.restores_old_engine && !std::exchange(has_restored_old_engine_, true)) {
      has_refusal_to_send_ = true;
    }
  } else {
    NoteAdaptiveLoss(base.fabric, fabric);
  }
  if (!lost_adaptive_.empty()) {
    const std::vector<Guid> switches(lost_adaptive_.begin(), lost_adaptive_.end());
    problems.emplace_back(
        ProblemKind::kAdaptiveRoutingLost,
        fmt::format("adaptive routing has gone off in {}. A subnet manager that lacks it turns it "
                    "off by writing the tables: see which one is master. If you turned it off "
                    "yourself, restart mapperd to clear this",
                    ListSome(fabric, switches)),
        SubjectsOf(fabric, switches));
  }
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

void HandoverGate::OnRouted() {
  lanes_.reset();
  is_refusing_ = false;
  redraft_at_ = kNever;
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
bool HandoverGate::IsSurveying() const { return lanes_ && (!plugin_ || has_restored_old_engine_); }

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
