#include "mapperd/discovery/route_history.h"

#include <algorithm>
#include <utility>

namespace mapperd {
namespace {

// In hops. An answer takes one hop off.
constexpr int kMissPenalty = 3;
constexpr int kMaxMissPenalty = 12;
// A hop that is avoided gets no answers to clear its name, so penalties also fade with time.
constexpr std::chrono::seconds kPenaltyHalfLife{30};

}  // namespace

std::vector<PortId> AvoidableHops(const FabricEditor& editor, const DirectedRoute& route) {
  const PortId origin = editor.origin();
  const Guid first_switch = editor.Peer(origin).value_or(origin).node;
  std::vector<PortId> hops;
  Guid at = origin.node;
  for (const PortNum exit : route) {
    const std::optional<PortId> peer = editor.Peer({at, exit});
    if (!peer) break;
    if (PortId{at, exit} != origin) {
      hops.push_back({at, exit});
      if (at != first_switch) hops.push_back({at, PortNum{0}});
    }
    at = peer->node;
  }
  return hops;
}

void RouteHistory::Note(const DirectedRoute& route, bool is_answered, Clock::time_point now) {
  if (now >= halve_at_) {
    halve_at_ = now + kPenaltyHalfLife;
    for (auto& [hop, penalty] : penalties_) penalty /= 2;
    absl::erase_if(penalties_, [](const auto& entry) { return entry.second == 0; });
  }
  const bool has_nothing_to_clear = penalties_.empty() && untraced_.empty();
  if (route.empty() || (is_answered && has_nothing_to_clear)) return;
  untraced_.push_back({route, is_answered});
}

const PortPenalties& RouteHistory::Penalties(const FabricEditor& editor) {
  for (const Outcome& outcome : std::exchange(untraced_, {})) {
    if (outcome.is_answered && penalties_.empty()) continue;
    for (const PortId hop : AvoidableHops(editor, outcome.route)) {
      int& penalty = penalties_[hop];
      penalty = std::min(penalty + (outcome.is_answered ? -1 : kMissPenalty), kMaxMissPenalty);
      if (penalty <= 0) penalties_.erase(hop);
    }
  }
  return penalties_;
}

}  // namespace mapperd
