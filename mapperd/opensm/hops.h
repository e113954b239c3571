// Distances between switches, for OpenSM's hop tables. Its multicast trees are built from them.
#pragma once

#include <cstdint>
#include <vector>

namespace mapperd::opensm {

inline constexpr std::uint8_t kNoPath = 0xff;

// Returns the hops from switch b to switch a at [a * count + b], or kNoPath. `neighbours` lists for
// each switch those that it can send to.
std::vector<std::uint8_t> Distances(const std::vector<std::vector<std::uint32_t>>& neighbours);

}  // namespace mapperd::opensm
