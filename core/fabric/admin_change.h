// The changes that an admin can ask for, and their results.
#pragma once

#include <cstdint>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

// An admin's request.
struct AdminChange {
  enum class Kind { kDrain, kUndrain, kFreeze, kThaw, kRebalance, kRollback };
  Kind kind = Kind::kFreeze;
  std::vector<PortId> links;  // Links to drain or undrain, each named by either end.
  std::vector<Guid> nodes;    // Switches and host adapters to drain or undrain.
  Epoch epoch{};              // The epoch to roll back to.
  bool dry_run = false;
  bool force = false;  // Go ahead even if no order of writes is safe.
};

// What a change did, or would do.
struct ChangeOutcome {
  // The epoch that holds the change. For a dry run, or if nothing changes, the current epoch.
  Epoch epoch{};
  bool changed = false;  // Whether it makes a new epoch, or would.
  Disturbance routes;
  std::uint32_t waves = 0;
  std::uint64_t entries = 0;  // LFT entries that change.
  // Of `entries`, those of working host routes that go blank for a while.
  std::uint64_t paused = 0;
  double balance_before = 0;  // Balance::random, before and after.
  double balance_after = 0;
};

}  // namespace mapperd
