// Which switches belong together, from the cabling alone. Cables that are down count, so a fault
// changes nothing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd {

struct Locality {
  std::uint32_t leaf = 0;  // Numbered so that near ones are neighbours.
  // Leaves that the next tier joins, numbered likewise. None unless the fabric is a tree.
  std::optional<std::uint32_t> pod;
};

// One for each of `leaves`, which are distinct. Where the cabling leaves a choice, they keep their
// order.
std::vector<Locality> LocalityOf(const Fabric& fabric, std::span<const Row> leaves);

}  // namespace mapperd
