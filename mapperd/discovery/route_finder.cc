#include "mapperd/discovery/route_finder.h"

#include <queue>
#include <tuple>
#include <vector>

namespace mapperd {
namespace {

// In hops. The shortest way round a link of a fat tree is up to four hops longer.
constexpr int kWearCost = 6;

int CostOf(const Wear& wear, PortId port) {
  const auto found = wear.find(port);
  return found == wear.end() ? 0 : kWearCost * found->second;
}

}  // namespace

std::optional<Guid> RouteFinder::First() const {
  if (origin_.port == PortNum{0}) return origin_.node;
  const std::optional<PortId> peer = draft_.Peer(origin_);
  return peer ? std::optional(peer->node) : std::nullopt;
}

Depths RouteFinder::Flood(Guid start) const {
  Depths depths = {{start, 0}};
  std::vector<const Node*> order = {draft_.Find(start)};
  for (std::size_t next = 0; next < order.size(); ++next) {
    const int depth = depths[order[next]->guid] + 1;
    for (const Port& port : order[next]->ports) {
      if (!port.LinkIsUp() || depths.contains(port.peer->node)) continue;
      if (const Node* peer = draft_.Find(port.peer->node); peer->IsSwitch()) {
        depths[peer->guid] = depth;
        order.push_back(peer);
      }
    }
  }
  return depths;
}

// A* from the target back to the first switch, whose distance `depths_` estimates.
std::optional<DirectedRoute> RouteFinder::Find(Guid target, const Wear& wear) {
  if (target == origin_.node) return DirectedRoute{};
  const std::optional<Guid> first = First();
  if (!first || draft_.Find(*first) == nullptr || draft_.Find(target) == nullptr) {
    return std::nullopt;
  }
  if (!depths_.contains(target)) {
    for (const auto& [guid, depth] : Flood(*first)) depths_[guid] = depth;
  }

  struct Step {
    int cost = 0;
    PortNum exit{};  // Toward the target.
  };
  absl::flat_hash_map<Guid, Step> steps = {{target, {}}};
  using Entry = std::tuple<int, int, Guid>;  // The estimate in all, and the cost so far negated.
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  open.emplace(0, 0, target);
  while (!open.empty() && std::get<Guid>(open.top()) != *first) {
    const auto [estimate, negated_cost, guid] = open.top();
    open.pop();
    if (-negated_cost != steps[guid].cost) continue;
    for (const Port& port : draft_.Find(guid)->ports) {
      if (!port.LinkIsUp()) continue;
      const PortId exit = *port.peer;
      const auto depth = depths_.find(exit.node);
      if (depth == depths_.end() && !draft_.Find(exit.node)->IsSwitch()) continue;
      const int cost =
          1 - negated_cost + CostOf(wear, exit) + CostOf(wear, {exit.node, PortNum{0}});
      const auto [step, is_new] = steps.try_emplace(exit.node);
      if (!is_new && step->second.cost <= cost) continue;
      step->second = {cost, exit.port};
      open.emplace(cost + (depth == depths_.end() ? 0 : depth->second), -cost, exit.node);
    }
  }
  if (open.empty()) return std::nullopt;

  DirectedRoute route;
  if (origin_.port != PortNum{0}) route.push_back(origin_.port);
  for (Guid at = *first; at != target; at = draft_.Peer({at, route.back()})->node) {
    route.push_back(steps[at].exit);
  }
  return route;
}

// What every route shares is not worn, or each search would cover the whole fabric to avoid it.
void RouteFinder::AddWear(const DirectedRoute& route, Wear& wear) const {
  const std::optional<Guid> first = First();
  Guid at = origin_.node;
  for (const PortNum exit : route) {
    const std::optional<PortId> peer = draft_.Peer({at, exit});
    if (!peer) return;
    if (PortId{at, exit} != origin_) {
      ++wear[{at, exit}];
      if (at != first) ++wear[{at, PortNum{0}}];
    }
    at = peer->node;
  }
}

}  // namespace mapperd
