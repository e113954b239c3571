#include "core/commit/safe_multicast.h"

#include <algorithm>

#include "core/routing/multicast.h"

namespace mapperd {

Report CheckMap(Verifier& verifier, const Map& map) {
  if (map.mode != Mode::kRoute) return verifier.Check(map.fabric, map.routing.routes);
  return verifier.Check(map.fabric, map.routing.routes, ChooseMulticastTrees(map).trees);
}

MulticastPlan PlanMulticast(const Map& map) {
  MulticastPlan plan{.trees =
                         std::make_shared<const MulticastTrees>(ChooseMulticastTrees(map).trees)};
  for (Row row = 0; row < map.fabric.switches().size(); ++row) {
    const Node& node = map.fabric.SwitchAt(row);
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      if (port.peer && !port.LinkIsUp() && map.fabric.RowOf(port.peer->node)) {
        plan.down.push_back({node.guid, static_cast<PortNum>(number)});
      }
    }
  }
  return plan;
}

void PauseMulticast(Verifier& verifier, const Map& map, MulticastPlan& plan) {
  plan.pauses = verifier.Check(map.fabric, map.routing.routes, *plan.trees).multicast->Safe();
}

MulticastPlan PlanMulticastPartWay(Verifier& verifier, const Map& map, const Routes& from,
                                   std::span<const Routes> states,
                                   std::span<const Write> unconfirmed) {
  MulticastPlan plan = PlanMulticast(map);
  if (states.empty()) return plan;
  // Each wave is checked by itself, since an unconfirmed entry may have either value during any.
  const Routes* before = &from;
  const auto keeps_trees_safe = [&](const Routes& state) {
    const Routes& start = *std::exchange(before, &state);
    std::vector<Write> writes = Difference(start, state);
    writes.insert(writes.end(), unconfirmed.begin(), unconfirmed.end());
    const auto transition = verifier.CheckWaves(map.fabric, start, {&writes, 1}, plan.trees.get());
    return transition.ok() && transition->AddsNoLoop();
  };
  if (std::ranges::all_of(states, keeps_trees_safe)) return plan;

  PauseMulticast(verifier, map, plan);
  if (!plan.pauses) return plan;
  Map reached = map;
  reached.routing.routes = states.back();
  MulticastTrees trees = FitMulticastTrees(std::move(reached), *plan.trees).trees;
  const std::vector<Write> uncertain(unconfirmed.begin(), unconfirmed.end());
  const auto either = verifier.CheckWaves(map.fabric, states.back(), {&uncertain, 1}, &trees);
  if (!either.ok() || !either->AddsNoLoop() ||
      !verifier.Check(map.fabric, states.back(), trees).multicast->Safe()) {
    trees = {};
  }
  plan.trees = std::make_shared<const MulticastTrees>(std::move(trees));
  return plan;
}

}  // namespace mapperd
