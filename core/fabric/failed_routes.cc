#include "core/fabric/failed_routes.h"

#include <algorithm>
#include <set>

namespace mapperd {
namespace {

// The penalty for a failure in the latest round. Each later round with failures halves it.
constexpr int kLatestFailurePenalty = 1 << 16;
// A switch that fails again is probably at fault itself. Its route then gets only enough to make
// the next route differ. More would drive the other switches' routes back through the failing
// switch.
constexpr int kRepeatedFailurePenalty = kLatestFailurePenalty / 16;

// The port by which `route` leaves each switch on its way, in order.
std::vector<PortId> SwitchExitsOf(const Fabric& fabric, Guid origin, const DirectedRoute& route) {
  std::vector<PortId> exits;
  const EndPort* start = fabric.FindEndPort(origin);
  if (start == nullptr) return exits;
  Guid at = start->id.node;
  for (const PortNum number : route) {
    const Port* port = fabric.Find(PortId{at, number});
    if (port == nullptr || !port->peer) break;
    if (fabric.RowOf(at)) exits.push_back({at, number});
    at = port->peer->node;
  }
  return exits;
}

}  // namespace

void FailedRoutes::NoteFailures(const Fabric& fabric, Guid origin,
                                const absl::flat_hash_map<Guid, DirectedRoute>& routes,
                                std::span<const Guid> failed) {
  if (failed.empty()) return;
  latest_.assign(failed.begin(), failed.end());
  PortPenalties added;
  const auto suspect = [&](PortId port, int penalty) {
    added[port] = std::max(added[port], penalty);
  };
  for (const Guid node : failed) {
    Failing& failing = failing_[node];
    const int penalty = failing.rounds == 0 ? kLatestFailurePenalty : kRepeatedFailurePenalty;
    suspect({node, PortNum{0}}, kLatestFailurePenalty);
    std::vector<Guid> crossed;
    if (const auto route = routes.find(node); route != routes.end()) {
      for (const PortId exit : SwitchExitsOf(fabric, origin, route->second)) {
        suspect(exit, penalty);
        suspect({exit.node, PortNum{0}}, penalty);
        crossed.push_back(exit.node);
      }
    }
    if (failing.rounds++ == 0) failing.always_crossed = crossed;
    std::erase_if(failing.always_crossed,
                  [&](Guid other) { return std::ranges::count(crossed, other) == 0; });
  }
  for (auto& [port, penalty] : penalties_) penalty /= 2;
  absl::erase_if(penalties_, [](const auto& entry) { return entry.second == 0; });
  for (const auto& [port, penalty] : added) penalties_[port] += penalty;
}

std::vector<Guid> FailedRoutes::Culprits() const {
  const auto keeps_failing = [this](Guid node) {
    const auto found = failing_.find(node);
    return found != failing_.end() && found->second.rounds >= 2;
  };
  std::set<Guid> culprits;
  for (const Guid node : latest_) {
    if (!keeps_failing(node)) continue;
    const std::vector<Guid>& crossed = failing_.at(node).always_crossed;
    const auto nearer = std::ranges::find_if(crossed, keeps_failing);
    culprits.insert(nearer != crossed.end() ? *nearer : node);
  }
  return {culprits.begin(), culprits.end()};
}

}  // namespace mapperd
