// The bits of a P_Key. Header-only with no dependency, since libmapclient uses it too.
#pragma once

#include <cstdint>

namespace mapperd {

// The bits that name the partition. The remaining, top bit marks a full member.
inline constexpr std::uint16_t kPartitionBits = 0x7fff;

constexpr bool SamePartition(std::uint16_t a, std::uint16_t b) {
  return ((a ^ b) & kPartitionBits) == 0;
}

}  // namespace mapperd
