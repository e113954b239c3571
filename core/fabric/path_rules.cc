#include "core/fabric/path_rules.h"

#include "absl/container/flat_hash_set.h"

namespace mapperd {
namespace {

bool HasOtherMaster(const PathRules& rules, const Fabric& fabric) {
  return fabric.FindMaster() != nullptr &&
         std::ranges::none_of(fabric.managers(), [&](const SubnetManager& manager) {
           return manager.state == SubnetManager::State::kMaster && manager.port == rules.manager;
         });
}

}  // namespace

bool OptionalPathRules::Same(const PathRules& a, const PathRules& b) { return a == b; }

OptionalPathRules NextRules(const OptionalPathRules& known, const PathRules* reported,
                            const Fabric& fabric) {
  if (!reported || HasOtherMaster(*reported, fabric)) {
    return known.rules && !HasOtherMaster(*known.rules, fabric) ? known : OptionalPathRules();
  }
  PathRules next = *reported;
  next.members.clear();
  absl::flat_hash_set<Guid> placed;
  for (const PathRules* source : {reported, known.rules.get()}) {
    if (!source) continue;
    for (const auto& [keys, ports] : source->members) {
      for (const Guid port : ports) {
        if (fabric.FindEndPort(port) && placed.insert(port).second) {
          next.members[keys].push_back(port);
        }
      }
    }
  }
  for (auto& [keys, ports] : next.members) std::ranges::sort(ports);
  if (known.rules && *known.rules == next) return known;
  return {std::make_shared<const PathRules>(std::move(next))};
}

}  // namespace mapperd
