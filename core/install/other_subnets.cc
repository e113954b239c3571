#include "core/install/other_subnets.h"

#include <algorithm>

#include "core/install/install_problems.h"

namespace mapperd::install {
namespace {

bool SharesNoSwitch(const LftSnapshot& snapshot, const Fabric& fabric) {
  return !fabric.switches().empty() &&
         std::ranges::none_of(snapshot.routes.switches,
                              [&](Guid node) { return fabric.RowOf(node).has_value(); });
}

}  // namespace

OtherSubnets::Verdict OtherSubnets::Update(std::span<const PluginState> plugins, const Map* map,
                                           bool is_current, Instant now) {
  Verdict verdict;
  const std::map<PluginId, Subnet> earlier = std::exchange(subnets_, {});
  for (const PluginState& plugin : plugins) {
    // A plug-in with a fault is not its OpenSM's routing engine, or cannot be judged.
    if (!plugin.fault.ok() || !IsOfAnotherSubnet(plugin, map)) continue;
    const auto known = earlier.find(plugin.id);
    Subnet& subnet = subnets_[plugin.id];
    subnet = known != earlier.end() ? known->second : Subnet{now + grace_};
    if (now < subnet.judged_from) {
      verdict.recheck_at = std::min(verdict.recheck_at, subnet.judged_from);
      continue;
    }
    verdict.problems.push_back(ProblemOfAnotherSubnet(plugin));
    // A refusal cannot be taken back, so it needs more proof. A new port of our own SM would still
    // share the switches.
    if (is_current && plugin.snapshot && SharesNoSwitch(*plugin.snapshot, map->fabric) &&
        !std::exchange(subnet.is_refused, true)) {
      verdict.to_refuse.push_back(plugin.id);
    }
  }
  return verdict;
}

}  // namespace mapperd::install
