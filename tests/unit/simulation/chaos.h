// One seeded life of a small cluster: it boots, all goes wrong for a while, and then it heals.
#pragma once

#include "tests/unit/simulation/etcd.h"

namespace mapperd::test {

// The longest that a healed cluster may take to converge.
inline constexpr Duration kHealing = 90s;

struct Life {
  std::string violation;  // Empty if every check held.
  Duration healing{};
  std::uint64_t events = 0;
  // What it went through, so that a run which tried nothing cannot pass.
  std::uint64_t epochs = 0;
  Etcd::Counts store;
  int provisional_installs = 0;
  int moves = 0;
  int failed_rounds = 0;
  int objected_rounds = 0;
};

Life Live(std::uint64_t seed, Plant plant = Plant::kNone);

}  // namespace mapperd::test
