// What the coordinator notices about a fabric that its map does not hold. None of it is stored.
#pragma once

#include <cstdint>
#include <vector>

#include "core/fabric/ids.h"

namespace mapperd {

// A node that is left out of the fabric because another one has its GUID.
struct Duplicate {
  Guid node{};
  PortId behind;  // The port that its cable leads to.

  friend bool operator==(const Duplicate&, const Duplicate&) = default;
};

// A cable that has gone down more than once in the last hour, and not because a node rebooted.
struct Flap {
  PortId link;  // The lesser of its two ends.
  std::uint32_t failures = 0;
  Time last{};

  friend bool operator==(const Flap&, const Flap&) = default;
};

// An error counter of one port that has risen in the last hour, while its link stayed up. Counters
// are only read, so what they held at the first reading counts for nothing.
struct Rise {
  enum class Counter : std::uint8_t {  // Those of PortCounters that point at a cable.
    kSymbolErrors,
    kLinkErrorRecoveries,
    kReceiveErrors,
    kLocalLinkIntegrityErrors,
    kExcessiveBufferOverruns,
    kTransmitDiscards
  };
  PortId port;
  Counter counter = Counter::kSymbolErrors;
  std::uint64_t by = 0;
  Time from{};  // The readings between which it rose.
  Time to{};
  bool saturated = false;  // It has reached its top, where it stays until someone clears it.

  friend bool operator==(const Rise&, const Rise&) = default;
};

struct Health {
  std::vector<Duplicate> duplicates;
  std::vector<Flap> flaps;           // By link.
  std::vector<Rise> rises;           // By port and counter.
  std::uint32_t ports_compared = 0;  // Those whose counters have been read at least twice.
  std::uint32_t ports_watched = 0;   // Those whose counters are asked for.

  friend bool operator==(const Health&, const Health&) = default;
};

}  // namespace mapperd
