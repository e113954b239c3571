#pragma once

#include <atomic>
#include <cstdint>

namespace mapperd::test {

// Shared between a test and a program that has libmapperd-umad.so preloaded.
struct Tap {
  static constexpr std::uint64_t kNever = ~std::uint64_t{0};

  std::atomic<std::uint64_t> sets = 0;              // To any switch or port.
  std::atomic<std::uint64_t> table_writes = 0;      // Blocks of unicast tables.
  std::atomic<std::uint64_t> stall_after = kNever;  // No further block goes out at this count.
  std::atomic<bool> is_stalled = false;             // A block is waiting for that reason.
};

}  // namespace mapperd::test
