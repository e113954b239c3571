// One seeded run of a small cluster: it boots, suffers random faults, and must then converge.
#pragma once

#include "tests/unit/simulation/etcd.h"

namespace mapperd::test {

// The longest that a healed cluster may take to converge.
inline constexpr Duration kHealing = 90s;

struct ChaosResult {
  std::string violation;  // Empty if every check held.
  Duration healing{};
  std::uint64_t events = 0;
  // What the run exercised, so that a test which exercises nothing cannot pass.
  std::uint64_t epochs = 0;
  Etcd::Counts store;
  int provisional_installs = 0;
  int moves = 0;
  int failed_rounds = 0;
  int objected_rounds = 0;
};

ChaosResult RunChaos(std::uint64_t seed, Plant plant = Plant::kNone);

}  // namespace mapperd::test
