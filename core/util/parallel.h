// How pure code uses several cores without owning a thread.
#pragma once

#include <cstddef>
#include <functional>

namespace mapperd {

// Calls `job(i)` once for each i below `count`, in any order and perhaps at the same time, and
// returns when all have. A result never depends on how they ran.
using ParallelFor = void (*)(std::size_t count, const std::function<void(std::size_t)>& job);

inline void Serially(std::size_t count, const std::function<void(std::size_t)>& job) {
  for (std::size_t i = 0; i < count; ++i) job(i);
}

}  // namespace mapperd
