// Groups and orders leaves by how near they are to each other, from the cabling alone. Cables that
// are down count, so a fault changes nothing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd {

struct Locality {
  std::uint32_t leaf = 0;  // The leaf's position in an order that keeps near leaves together.
  // The group of leaves that the next tier connects, numbered in the same order. Empty unless the
  // fabric is a fat tree.
  std::optional<std::uint32_t> pod;
};

// Returns one Locality for each of `leaves`, which must be distinct. Where the cabling leaves a
// choice, the leaves keep the order in which they are given.
std::vector<Locality> LocalityOf(const Fabric& fabric, std::span<const Row> leaves);

}  // namespace mapperd
