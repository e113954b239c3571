#include "mapperd/opensm/hops.h"

#include <bit>

namespace mapperd::opensm {

// A breadth-first search from 64 switches at a time, one in each bit of a word.
std::vector<std::uint8_t> Distances(const std::vector<std::vector<std::uint32_t>>& neighbours) {
  const std::size_t count = neighbours.size();
  std::vector<std::uint8_t> distances(count * count, kNoPath);
  for (std::size_t first = 0; first < count; first += 64) {
    std::vector<std::uint64_t> reached(count);
    std::vector<std::uint64_t> fresh(count);
    for (std::size_t a = first; a < count && a < first + 64; ++a) {
      fresh[a] = std::uint64_t{1} << (a - first);
    }
    bool grew = true;
    for (std::uint8_t hops = 0; grew && hops < kNoPath; ++hops) {
      grew = false;
      for (std::size_t b = 0; b < count; ++b) {
        reached[b] |= fresh[b];
        for (std::uint64_t bits = fresh[b]; bits != 0; bits &= bits - 1) {
          distances[(first + std::countr_zero(bits)) * count + b] = hops;
          grew = true;
        }
      }
      for (std::size_t b = 0; b < count; ++b) {
        fresh[b] = 0;
        for (const std::uint32_t next : neighbours[b]) fresh[b] |= reached[next];
        fresh[b] &= ~reached[b];
      }
    }
  }
  return distances;
}

}  // namespace mapperd::opensm
