#include "tests/unit/simulation/switches.h"

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/verify/disturbance.h"

namespace mapperd::test {
namespace {

const Fabric& Whole() {
  static const Fabric whole = FatTree2(4);
  return whole;
}

std::vector<Fabric> WithEveryCut() {
  std::vector<Fabric> fabrics;
  for (int cut = 0; cut < 1 << Switches::kCables; ++cut) {
    std::vector<PortId> ports;
    for (int i = 0; i < Switches::kCables; ++i) {
      if (cut >> i & 1) ports.push_back(Switches::Cable(i));
    }
    fabrics.push_back(Remember(Whole(), WithoutLinks(Whole(), ports), Time{}, 24h));
  }
  return fabrics;
}

}  // namespace

PortId Switches::Cable(int index) {
  const Node& spine = *std::ranges::find(Whole().nodes(), "spine001", &Node::description);
  const PortId port{spine.guid, static_cast<PortNum>(index + 1)};
  return std::min(port, *spine.port(port.port).peer);
}

const Fabric& Switches::fabric() const {
  static const std::vector<Fabric> fabrics = WithEveryCut();
  return fabrics[cut_];
}

void Switches::Install(MapPtr map, int candidate) {
  const Entry* entry = etcd_.Find(map);
  const bool is_committed = entry != nullptr;
  provisional_installs_ += !is_committed;
  if (held_ && held_->routing.routes != map->routing.routes &&
      Compare(held_->fabric, held_->routing.routes, map->fabric, map->routing.routes).excess > 0) {
    ++moves_;
    stage_.Require(is_committed, "a working route has moved without a commit", candidate);
    stage_.Require(is_committed && entry->had_majority,
                   "a working route has moved without a majority", candidate);
  }
  held_ = std::move(map);
}

}  // namespace mapperd::test
