#include "mapperd/discovery/route_finder.h"

#include <queue>
#include <tuple>
#include <vector>

namespace mapperd {
namespace {

// What Penalize() adds, in hops. It must exceed the shortest detour round a link of a fat tree,
// which adds up to four hops.
constexpr int kPenaltyCost = 6;

int CostOf(const PortPenalties& penalties, PortId port) {
  const auto found = penalties.find(port);
  return found == penalties.end() ? 0 : found->second;
}

// The extra cost of crossing a switch and leaving it by `exit`.
int CostOfLeaving(const PortPenalties& penalties, PortId exit) {
  return penalties.empty() ? 0
                           : CostOf(penalties, exit) + CostOf(penalties, {exit.node, PortNum{0}});
}

}  // namespace

std::optional<Guid> RouteFinder::FirstSwitch() const {
  if (origin_.port == PortNum{0}) return origin_.node;
  const std::optional<PortId> peer = editor_.Peer(origin_);
  return peer ? std::optional(peer->node) : std::nullopt;
}

Depths RouteFinder::DepthsFrom(Guid start) const {
  Depths depths = {{start, 0}};
  std::vector<const Node*> order = {editor_.Find(start)};
  for (std::size_t next = 0; next < order.size(); ++next) {
    const int depth = depths[order[next]->guid] + 1;
    for (const Port& port : order[next]->ports) {
      if (!port.LinkIsUp() || depths.contains(port.peer->node)) continue;
      if (const Node* peer = editor_.Find(port.peer->node); peer->IsSwitch()) {
        depths[peer->guid] = depth;
        order.push_back(peer);
      }
    }
  }
  return depths;
}

// An A* search from the target back to the first switch. `depths_` estimates the distance left.
std::optional<DirectedRoute> RouteFinder::Find(Guid target, const PortPenalties& penalties) {
  if (target == origin_.node) return DirectedRoute{};
  const std::optional<Guid> first = FirstSwitch();
  if (!first || editor_.Find(*first) == nullptr || editor_.Find(target) == nullptr) {
    return std::nullopt;
  }
  if (!depths_.contains(target)) {
    for (const auto& [guid, depth] : DepthsFrom(*first)) depths_[guid] = depth;
  }

  const PortPenalties& remembered = history_.Penalties(editor_);

  struct Step {
    int cost = 0;
    PortNum exit{};  // Toward the target.
  };
  absl::flat_hash_map<Guid, Step> steps = {{target, {}}};
  // The estimated total cost, the negated cost so far, and the switch.
  using Entry = std::tuple<int, int, Guid>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  open.emplace(0, 0, target);
  while (!open.empty() && std::get<Guid>(open.top()) != *first) {
    const auto [estimate, negated_cost, guid] = open.top();
    open.pop();
    if (-negated_cost != steps[guid].cost) continue;
    for (const Port& port : editor_.Find(guid)->ports) {
      if (!port.LinkIsUp()) continue;
      const PortId exit = *port.peer;
      const auto depth = depths_.find(exit.node);
      if (depth == depths_.end() && !editor_.Find(exit.node)->IsSwitch()) continue;
      const int cost =
          1 - negated_cost + CostOfLeaving(penalties, exit) + CostOfLeaving(remembered, exit);
      const auto [step, is_new] = steps.try_emplace(exit.node);
      if (!is_new && step->second.cost <= cost) continue;
      step->second = {cost, exit.port};
      open.emplace(cost + (depth == depths_.end() ? 0 : depth->second), -cost, exit.node);
    }
  }
  if (open.empty()) return std::nullopt;

  DirectedRoute route;
  if (origin_.port != PortNum{0}) route.push_back(origin_.port);
  for (Guid at = *first; at != target; at = editor_.Peer({at, route.back()})->node) {
    route.push_back(steps[at].exit);
  }
  return route;
}

void RouteFinder::Penalize(const DirectedRoute& route, PortPenalties& penalties) const {
  for (const PortId hop : AvoidableHops(editor_, route)) penalties[hop] += kPenaltyCost;
}

PortId RouteFinder::TargetAt(PortId to) const {
  const std::optional<PortId> peer = editor_.Peer(to);
  return peer ? PortId{peer->node, PortNum{0}} : to;
}

}  // namespace mapperd
