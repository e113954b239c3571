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
  std::vector<PortId> links;  // To drain or undrain, each by either end.
  std::vector<Guid> nodes;    // Likewise: switches, and hosts' adapters.
  Epoch epoch{};              // To roll back to.
  bool dry_run = false;
  bool force = false;  // Go on where no order of writes is safe.
};

// What a change did, or would do.
struct ChangeOutcome {
  // The epoch that holds the change: the present one if there was nothing to do or on a dry run.
  Epoch epoch{};
  bool changed = false;  // Whether it makes a new epoch, or would.
  Disturbance routes;
  std::uint32_t waves = 0;
  std::uint64_t entries = 0;  // Table entries that change.
  std::uint64_t paused = 0;   // Of those, entries of working host routes that go blank meanwhile.
  double balance_before = 0;  // The "random" score.
  double balance_after = 0;
};

}  // namespace mapperd
