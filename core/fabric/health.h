// What the coordinator observes about a fabric beyond its map: duplicate GUIDs, flapping cables and
// rising error counters. None of it is stored.
#pragma once

#include <cstdint>
#include <vector>

#include "core/fabric/ids.h"

namespace mapperd {

// A node that is left out of the fabric because another node has the same GUID.
struct Duplicate {
  Guid node{};
  PortId behind;  // The port that its cable leads to.

  friend bool operator==(const Duplicate&, const Duplicate&) = default;
};

// A cable that has gone down more than once in the last hour, and not because a node rebooted.
struct Flap {
  PortId link;  // The end with the lower PortId.
  std::uint32_t failures = 0;
  Time last{};

  friend bool operator==(const Flap&, const Flap&) = default;
};

// An error counter of one port that has risen in the last hour, while its link stayed up. mapperd
// never clears a counter, so the value at the first reading is ignored.
struct Rise {
  enum class Counter : std::uint8_t {  // Of PortCounters. The first five suggest a bad cable.
    kSymbolErrors,
    kLinkErrorRecoveries,
    kReceiveErrors,
    kLocalLinkIntegrityErrors,
    kExcessiveBufferOverruns,
    kTransmitDiscards,
    kVl15Dropped  // Management packets that found the node's queue full.
  };
  PortId port;
  Counter counter = Counter::kSymbolErrors;
  std::uint64_t by = 0;
  Time from{};  // The times of the readings between which it rose.
  Time to{};
  bool saturated = false;  // At its maximum, where it stays until someone clears it.

  friend bool operator==(const Rise&, const Rise&) = default;
};

struct Health {
  std::vector<Duplicate> duplicates;
  std::vector<Flap> flaps;           // Sorted by link.
  std::vector<Rise> rises;           // Sorted by port and counter.
  std::uint32_t ports_compared = 0;  // Ports whose counters have been read at least twice.
  std::uint32_t ports_watched = 0;   // Ports whose counters are being queried.

  friend bool operator==(const Health&, const Health&) = default;
};

}  // namespace mapperd
