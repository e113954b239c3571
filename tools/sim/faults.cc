#include "tools/sim/faults.h"

#include <stdexcept>

#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/repair.h"
#include "core/routing/router.h"

namespace mapperd::test {

Map RoutedMap(const Fabric& fabric) {
  return {.mode = Mode::kRoute, .fabric = fabric, .routing = RouteFabric(fabric)};
}

Map Repaired(const Map& map, const Fabric& seen) {
  Map next{.mode = Mode::kRoute,
           .fabric = Remember(map.fabric, seen, Time(), std::chrono::days(30)),
           .policy = map.policy,
           .holds = map.holds};
  next.routing = Repair(map, next);
  return next;
}

std::vector<PortId> SwitchCables(const Fabric& fabric) {
  std::vector<PortId> cables;
  for (const Guid guid : fabric.switches()) {
    const Node& node = *fabric.Find(guid);
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const std::optional<PortId>& peer = node.ports[number].peer;
      if (peer && guid < peer->node && fabric.RowOf(peer->node)) {
        cables.push_back({guid, static_cast<PortNum>(number)});
      }
    }
  }
  return cables;
}

const Node& NodeCalled(const Fabric& fabric, std::string_view description) {
  for (const Node& node : fabric.nodes()) {
    if (node.description.starts_with(description)) return node;
  }
  throw std::invalid_argument("no node is called " + std::string(description));
}

Faults::Faults(Fabric whole, std::uint64_t seed)
    : whole_(std::move(whole)), all_cables_(SwitchCables(whole_)), random_(seed) {}

Fabric Faults::AddAny() {
  const std::size_t kind = Below(10);
  if (kind < 7 && !all_cables_.empty()) return Add(all_cables_[Below(all_cables_.size())]);
  if (kind < 9) return Add(whole_.switches()[Below(whole_.switches().size())]);
  return Add(whole_.nodes()[Below(whole_.nodes().size())].guid);
}

Fabric Faults::Add(PortId cable) {
  cables_.push_back(cable);
  return Seen();
}

Fabric Faults::Add(Guid node) {
  nodes_.push_back(node);
  return Seen();
}

Fabric Faults::RepairAny() {
  const std::size_t which = Below(count());
  if (which < cables_.size()) {
    cables_.erase(cables_.begin() + static_cast<std::ptrdiff_t>(which));
  } else {
    nodes_.erase(nodes_.begin() + static_cast<std::ptrdiff_t>(which - cables_.size()));
  }
  return Seen();
}

Fabric Faults::Seen() const { return WithoutNodes(WithoutLinks(whole_, cables_), nodes_); }

}  // namespace mapperd::test
