#include "core/commit/safe_multicast.h"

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
  std::vector<std::vector<Write>> writes;
  const Routes* before = &from;
  for (const Routes& state : states) {
    writes.push_back(Difference(*std::exchange(before, &state), state));
  }
  writes[0].insert(writes[0].end(), unconfirmed.begin(), unconfirmed.end());
  const auto transition = verifier.CheckWaves(map.fabric, from, writes, plan.trees.get());
  if (transition.ok() && transition->AddsNoLoop()) return plan;

  PauseMulticast(verifier, map, plan);
  if (!plan.pauses) return plan;
  Map reached = map;
  reached.routing.routes = states.back();
  MulticastTrees trees = FitMulticastTrees(std::move(reached), *plan.trees).trees;
  if (!verifier.Check(map.fabric, states.back(), trees).multicast->Safe()) trees = {};
  plan.trees = std::make_shared<const MulticastTrees>(std::move(trees));
  return plan;
}

}  // namespace mapperd
