#include "core/install/install_plan.h"

#include <algorithm>
#include <array>

#include "core/commit/safe_multicast.h"
#include "core/commit/safe_waves.h"
#include "core/routing/reachability.h"

namespace mapperd::install {
namespace {

std::set<Guid> JoinedByActiveLinks(const Fabric& fabric, std::set<Guid> switches) {
  for (std::vector<Guid> open(switches.begin(), switches.end()); !open.empty();) {
    const Node* node = fabric.Find(open.back());
    open.pop_back();
    if (node == nullptr) continue;
    for (const Port& port : node->ports) {
      if (LinkStateAt(fabric, port) != PortState::kActive || !fabric.RowOf(port.peer->node))
        continue;
      if (switches.insert(port.peer->node).second) open.push_back(port.peer->node);
    }
  }
  return switches;
}

// Follows a plan wave by wave, and leaves out the writes that depend on a skipped switch.
class PartialPlanner {
 public:
  PartialPlanner(Verifier& verifier, const PlanInputs& inputs)
      : verifier_(verifier),
        inputs_(inputs),
        fabric_(inputs.map->fabric),
        graph_(fabric_),
        targets_(routing::TargetsOf(fabric_, inputs.from.destinations)),
        now_(Apply(inputs.from, inputs.guesses)) {
    std::set<Guid> skipped = inputs.skipped;
    if (inputs.distrusts_guesses) skipped.merge(JoinedByActiveLinks(fabric_, inputs.unread));
    for (const Guid node : skipped) {
      if (const std::optional<Row> row = fabric_.RowOf(node)) skipped_.push_back(*row);
    }
  }

  // Moves as close to `state` as one safe wave can. Returns whether any entry changed.
  bool AdvanceToward(const Routes& state) {
    std::size_t tried = 0;
    for (const std::vector<Write>& writes : Candidates(state)) {
      if (writes.empty() || std::exchange(tried, writes.size()) == writes.size()) continue;
      if (!IsSafe(writes)) continue;
      now_ = Apply(now_, writes);
      return true;
    }
    return false;
  }

  const Routes& now() const { return now_; }

 private:
  // Three waves to choose from, each a subset of the one before:
  //   1. The writes whose route in `state` delivers, and needs no change at a skipped switch.
  //   2. Of those, the writes that replace an entry whose route is broken.
  //   3. Of those, the writes in columns that need no change at a skipped switch at all.
  std::array<std::vector<Write>, 3> Candidates(const Routes& state) const {
    std::array<std::vector<Write>, 3> waves;
    const auto is_up = [&](Row, routing::Channel channel) { return graph_.IsUp(channel); };
    routing::Reachability before(graph_);
    routing::Reachability after(graph_);
    for (std::uint32_t column = 0; column < state.columns.size(); ++column) {
      if (SameColumn(now_.columns[column], state.columns[column])) continue;
      const Entries& now = *now_.columns[column];
      Entries next = *state.columns[column];
      bool needs_skipped = false;
      for (const Row row : skipped_) {
        if (next[row] == now[row] && IsCertain(column, row)) continue;
        next[row] = kNoRoute;
        needs_skipped = true;
      }
      before.Compute(now, targets_[column], is_up);
      after.Compute(next, targets_[column], is_up);
      for (Row row = 0; row < next.size(); ++row) {
        if (next[row] == now[row] || !after.Reaches(row)) continue;
        const Write write{column, row, next[row]};
        waves[0].push_back(write);
        if (before.Reaches(row)) continue;
        waves[1].push_back(write);
        if (!needs_skipped) waves[2].push_back(write);
      }
    }
    return waves;
  }

  bool IsCertain(std::uint32_t column, Row row) const {
    const auto entry_of = [](const Write& write) { return std::pair(write.column, write.row); };
    return !inputs_.unread.contains(fabric_.switches()[row]) &&
           !std::ranges::binary_search(inputs_.unconfirmed, std::pair(column, row), {}, entry_of);
  }

  // The verifier protects the routes that work at the start of a wave. So the wave is checked
  // twice: as if none of the unconfirmed writes had landed, and as if all had.
  bool IsSafe(const std::vector<Write>& writes) {
    if (!IsSafe(now_, writes, inputs_.unconfirmed)) return false;
    if (inputs_.unconfirmed.empty()) return true;
    const Routes landed = Apply(now_, inputs_.unconfirmed);
    return IsSafe(landed, writes, Difference(landed, now_));
  }

  // `uncertain` joins the wave, since the verifier then covers both values of those entries. The
  // routes that those entries alone put at risk are not held against `writes`.
  bool IsSafe(const Routes& from, std::vector<Write> writes, const std::vector<Write>& uncertain) {
    writes.insert(writes.end(), uncertain.begin(), uncertain.end());
    const absl::StatusOr<Transition> both = verifier_.CheckWaves(fabric_, from, {&writes, 1});
    if (!both.ok() || !both->AddsNoLoop()) return false;
    if (both->Dropped() == 0) return true;
    const absl::StatusOr<Transition> alone = verifier_.CheckWaves(fabric_, from, {&uncertain, 1});
    return alone.ok() && both->Dropped() <= alone->Dropped();
  }

  Verifier& verifier_;
  const PlanInputs& inputs_;
  const Fabric& fabric_;
  const routing::Graph graph_;
  const std::vector<routing::Target> targets_;
  std::vector<Row> skipped_;
  Routes now_;
};

Plan PlanFromAlignedRoutes(Verifier& verifier, const PlanInputs& inputs) {
  const Map& map = *inputs.map;
  // The verifier knows one lane, so it would miss a loop that old and new entries close on another.
  // They never meet if the entries that change are blanked first.
  if (inputs.relies_on_lanes && inputs.skipped.empty()) {
    const Waves pause = PlanWavesWithPause(map.fabric, inputs.from, map.routing);
    if (pause.states.size() > 1) {
      Plan plan = PlanFromAlignedRoutes(verifier, {.map = inputs.map, .from = pause.states[0]});
      plan.waves.states.insert(plan.waves.states.begin(), pause.states[0]);
      plan.waves.paused += pause.paused;
      return plan;
    }
  }
  const Routes from = Apply(inputs.from, inputs.guesses);
  absl::StatusOr<Waves> complete = PlanSafeWaves(verifier, from, map);
  if (complete.ok() && inputs.skipped.empty()) return {.waves = *std::move(complete)};
  Plan plan{.rejection = complete.status()};
  plan.waves = complete.ok() ? *std::move(complete) : PlanWaves(map.fabric, from, map.routing);
  plan.waves.states = SafePartOf(verifier, inputs, plan.waves.states);
  plan.waves.paused = 0;
  std::vector<Routes> states = plan.waves.states;
  for (Routes& state : states) state = Apply(state, inputs.guesses);
  plan.waves.multicast = PlanMulticastPartWay(verifier, map, from, states, inputs.unconfirmed);
  return plan;
}

}  // namespace

std::vector<Routes> SafePartOf(Verifier& verifier, const PlanInputs& inputs,
                               std::span<const Routes> states) {
  PartialPlanner planner(verifier, inputs);
  std::vector<Routes> safe;
  const std::vector<Write> without_guesses = Difference(planner.now(), inputs.from);
  for (const Routes& state : states) {
    if (planner.AdvanceToward(state)) safe.push_back(Apply(planner.now(), without_guesses));
  }
  return safe;
}

Plan PlanInstall(Verifier& verifier, const PlanInputs& inputs) {
  Plan plan = PlanFromAlignedRoutes(verifier, inputs);
  // The verifier has not seen the obsolete entries, so a wave of their own blanks them first.
  std::vector<Routes>& states = plan.waves.states;
  if (inputs.has_obsolete_entries && !states.empty()) states.insert(states.begin(), inputs.from);
  return plan;
}

}  // namespace mapperd::install
