// Finds a switch's entries: in the routes, and in the blocks of its two LFTs inside OpenSM.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "core/fabric/routes.h"
#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

inline std::optional<Row> RowOf(const Routes& routes, Guid node) {
  const auto at = std::ranges::lower_bound(routes.switches, node);
  if (at == routes.switches.end() || *at != node) return std::nullopt;
  return static_cast<Row>(at - routes.switches.begin());
}

inline std::span<PortNum> BlockOf(std::span<PortNum> table, int block) {
  return table.subspan(block * kLidsPerBlock, kLidsPerBlock);
}

inline int BlocksOf(const Switch& target) {
  return static_cast<int>(target.wanted.size()) / kLidsPerBlock;
}

// How many blocks hold the entries up to the switch's LinearFDBTop.
inline int BlocksInUse(const Switch& target) {
  return target.top == 0 ? 0 : std::min(target.top / kLidsPerBlock + 1, BlocksOf(target));
}

inline bool Differs(const Switch& target, int block) {
  return std::memcmp(BlockOf(target.wanted, block).data(), BlockOf(target.answered, block).data(),
                     kLidsPerBlock) != 0;
}

inline bool Differs(const Switch& target) {
  return !target.wanted.empty() &&
         std::memcmp(target.wanted.data(), target.answered.data(), target.wanted.size()) != 0;
}

// OpenSM zeroes a block that is in flight. If the SMP is lost, the next sweep sends the block
// again.
inline void MarkUnanswered(const Switch& target, int block) {
  std::ranges::fill(BlockOf(target.answered, block), PortNum{0});
}

inline bool IsUnanswered(const Switch& target, int block) {
  static constexpr std::array<PortNum, kLidsPerBlock> kZeros{};
  return std::memcmp(BlockOf(target.answered, block).data(), kZeros.data(), kLidsPerBlock) == 0;
}

}  // namespace mapperd::opensm
