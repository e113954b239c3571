// One seeded storm: a cold start, a mixture of faults and restarts, and the healing of them all.
#pragma once

#include "core/fabric/fabric.h"
#include "tests/unit/storm/world.h"

namespace mapperd::storm {

struct Shape {
  std::string name;
  Fabric fabric;
  bool is_fat_tree = false;
};

struct StormResult {
  std::optional<Violation> violation;
  std::string log;  // The events, up to the violation.
  std::map<std::string, std::uint64_t> counts;
};

// Equal arguments give equal results.
StormResult RunStorm(const Shape& shape, std::uint64_t seed, Sweeps sweeps,
                     Plant plant = Plant::kNone);

}  // namespace mapperd::storm
