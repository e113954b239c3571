// Thousands of seeded runs of a cluster, and planted faults that the same checks must catch.

#include "tests/unit/simulation/chaos.h"

#include <cstdlib>

#include "gmock/gmock.h"

namespace mapperd::test {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr int kSeeds = 200;
#else
constexpr int kSeeds = 2000;
#endif

// MAPPERD_SEEDS=100000 makes a longer run.
TEST(ChaosTest, EveryPromiseHoldsAndAllConverge) {
  const char* wanted = std::getenv("MAPPERD_SEEDS");
  const int seeds = wanted ? std::stoi(wanted) : kSeeds;
  std::map<std::string, std::uint64_t> seen;
  std::vector<Duration> healings;
  for (int seed = 1, failures = 0; seed <= seeds && failures < 10; ++seed) {
    const ChaosResult run = RunChaos(seed);
    EXPECT_EQ(run.violation, "") << "seed " << seed;
    failures += !run.violation.empty();
    healings.push_back(run.healing);
    seen["events"] += run.events;
    seen["epochs"] += run.epochs;
    seen["terms"] += run.store.terms;
    seen["commits that timed out and landed"] += run.store.late_commits;
    seen["commits that were fenced"] += run.store.fenced_commits;
    seen["calls to a slow store"] += run.store.slow_calls;
    seen["calls to a hung store"] += run.store.hung_calls;
    seen["commits that a full store refused"] += run.store.refused_commits;
    seen["jumps of a restored store"] += run.store.epoch_jumps;
    seen["provisional installs"] += run.provisional_installs;
    seen["installs that moved working routes"] += run.moves;
    seen["rounds without a majority"] += run.failed_rounds;
    seen["rounds with an objection"] += run.objected_rounds;
  }
  for (const auto& [what, count] : seen) {
    fmt::print("{:>10} {}\n", count, what);
    EXPECT_GT(count, seeds / 100U) << what;
  }
  std::ranges::sort(healings);
  fmt::print("{} seeds converged in {} s (median), {} s (99%), {} s (worst)\n", healings.size(),
             Seconds(healings[healings.size() / 2]), Seconds(healings[healings.size() * 99 / 100]),
             Seconds(healings.back()));
}

TEST(ChaosTest, ASeedRepeats) {
  for (int seed = 1; seed <= 10; ++seed)
    EXPECT_EQ(RunChaos(seed).events, RunChaos(seed).events) << seed;
}

TEST(ChaosTest, PlantedFaultsAreCaught) {
  const std::pair<Plant, const char*> kPlants[] = {
      {Plant::kNoFence, "a deposed coordinator has committed"},
      {Plant::kNoCompare, "one epoch has two maps"},
      {Plant::kActivateOnProposal, "a map is activated before its commit"},
      {Plant::kForgetMinEpoch, "an epoch has gone back"},
      {Plant::kNoMajority, "a working route has moved without a majority"},
      {Plant::kProvisionalGoesHome, "a working route has moved without a commit"},
      {Plant::kIgnoreSwitches, "a working route has moved"},
      {Plant::kNeverAdopt, "no convergence: the switches' routes are not adopted"},
      {Plant::kIgnoreTimeout, "no convergence"},
      {Plant::kTrustAnyRole, "a node has too many children"},
      {Plant::kNoTick, "a timer spins"},
  };
  for (const auto& [plant, caught] : kPlants) {
    int seed = 1;
    while (seed < 3000 && !RunChaos(seed, plant).violation.starts_with(caught)) ++seed;
    fmt::print("seed {}: {}\n", seed, caught);
    EXPECT_THAT(RunChaos(seed, plant).violation, testing::StartsWith(caught));
    EXPECT_EQ(RunChaos(seed).violation, "") << "seed " << seed;
  }
}

}  // namespace
}  // namespace mapperd::test
