// Seeded storms on many shapes, and planted bugs that the same checks must catch.
//
// MAPPERD_SEEDS=10000 makes a longer run. MAPPERD_FIRST_SEED=N starts at another seed, so that one
// failure can be run again.
#include "tests/unit/storm/storm.h"

#include <cstdlib>

#include "core/fabric/generate.h"
#include "gtest/gtest.h"
#include "tests/support/dumps.h"
#include "tests/support/flat_torus.h"

namespace mapperd::storm {
namespace {

using test::FlatTorus;

#ifdef __SANITIZE_ADDRESS__
constexpr int kQuickSeeds = 40;
#else
constexpr int kQuickSeeds = 120;
#endif
constexpr int kMaxFailures = 10;

int NumberFromEnvironment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}

std::vector<Shape> SyntheticShapes() {
  return {{"ft2-8", FatTree2(4), true},   {"ft2-18", FatTree2(6), true},
          {"ft3-16", FatTree3(4), true},  {"ring-7", FlatTorus(1, 7)},
          {"torus-3x4", FlatTorus(3, 4)}, {"torus-4x5", FlatTorus(4, 5)},
          {"torus-3x3x3", Torus(3, 1)},   {"dragonfly-6", Dragonfly(1)},
          {"dragonfly-72", Dragonfly(2)}, {"irregular", RandomFabric(5, 10, 2)}};
}

// Runs one storm for each seed, on each of the shapes in turn. Returns the sums of their counts.
std::map<std::string, std::uint64_t> RunSeeds(const std::vector<Shape>& shapes, int seeds) {
  const int first = NumberFromEnvironment("MAPPERD_FIRST_SEED", 0);
  std::map<std::string, std::uint64_t> counts;
  for (int seed = first, failures = 0; seed < first + seeds && failures < kMaxFailures; ++seed) {
    const Shape& shape = shapes[seed % shapes.size()];
    // Every fourth round of the shapes has full sweeps only.
    const Sweeps sweeps = seed / shapes.size() % 4 == 3 ? Sweeps::kFull : Sweeps::kLocal;
    const StormResult result = RunStorm(shape, seed, sweeps);
    EXPECT_FALSE(result.violation) << "seed " << seed << ", on " << shape.name << ":\n"
                                   << result.log;
    failures += result.violation.has_value();
    ++counts["storms"];
    for (const auto& [what, count] : result.counts) counts[what] += count;
  }
  for (const auto& [what, count] : counts) fmt::print("{:>10} {}\n", count, what);
  return counts;
}

TEST(StormTest, EveryPromiseHoldsOnTreesToriAndDragonflies) {
  const int seeds = NumberFromEnvironment("MAPPERD_SEEDS", kQuickSeeds);
  std::map<std::string, std::uint64_t> counts = RunSeeds(SyntheticShapes(), seeds);
  if (seeds < kQuickSeeds) return;
  for (const char* what :
       {"cuts", "returns", "splits", "host reboots", "host reboots at rest", "switch reboots",
        "replacements", "lost requests of Sets", "lost answers of Sets", "lost traps",
        "restarts of OpenSM", "restarts of the daemon", "provisional installs",
        "plans with several waves", "plans that went on without a failing switch",
        "sweeps that held links in Init", "local sweeps", "local sweeps that gave up"}) {
    EXPECT_GT(counts[what], 0U) << "no storm had any " << what;
  }
}

TEST(StormTest, EveryPromiseHoldsOnRealSites) {
  SKIP_WITHOUT_SITE_FILES();
  std::vector<Shape> shapes;
  for (const char* name : {"psmn-x5-qdr.ibnet", "sx6036-qdr-152.ibnet", "plafrim2-net0.ports",
                           "ufm-lab-mixed.ibnet", "lab-edr-errorline.ibnet"}) {
    shapes.push_back({name, test::SiteFabric(name)});
  }
  RunSeeds(shapes, (NumberFromEnvironment("MAPPERD_SEEDS", kQuickSeeds) + 4) / 5);
}

// Each of these is the only one in thousands to reach its case.
TEST(StormTest, EveryPromiseHoldsInRareCases) {
  const std::vector<Shape> shapes = SyntheticShapes();
  const std::map<int, std::string> cases = {
      {1042, "an unconfirmed entry whose held route passes a switch that was not read"},
      {1805, "a new loop among channels that a link in Init already puts on a loop"},
      {2202, "two unconfirmed entries on one route, of which only one may land"},
      {5696, "new multicast branches after a half-written wave"},
      {7733, "multicast over a link that failed and returned between two sweeps"},
      {8069, "a change of order while the switches still route to a replaced switch"},
      {9354, "a wave that was planned for a split, while a hung store hides that it has healed"},
      {9634, "links that came up unseen by OpenSM, while no daemon ran"}};
  for (const auto& [seed, what] : cases) {
    const StormResult result = RunStorm(shapes[seed % shapes.size()], seed, Sweeps::kFull);
    EXPECT_FALSE(result.violation) << what << ":\n" << result.log;
  }
  // An unconfirmed entry that has not landed closes a loop with multicast in a plan's second wave.
  EXPECT_FALSE(RunStorm(shapes[1028 % shapes.size()], 1028, Sweeps::kLocal).violation);
}

TEST(StormTest, ASeedGivesTheSameStormEachTime) {
  const Shape shape{"torus-3x4", FlatTorus(3, 4)};
  EXPECT_EQ(RunStorm(shape, 1, Sweeps::kLocal).log, RunStorm(shape, 1, Sweeps::kLocal).log);
}

TEST(StormTest, EachCheckCatchesAPlantedBug) {
  const Shape tree{"ft2-8", FatTree2(4), true};
  const Shape ring{"ring-7", FlatTorus(1, 7)};
  const struct {
    Plant plant;
    const Shape& shape;
    Violation want;
  } kCases[] = {
      {Plant::kRewriteChangedSwitches, tree, Violation::kRebootDisturbs},
      {Plant::kRouteFromScratch, tree, Violation::kWorkingRouteMoved},
      {Plant::kForgetHomes, tree, Violation::kNotHome},
      {Plant::kRepairNothing, tree, Violation::kUnreachable},
      {Plant::kOneWave, ring, Violation::kForwardingLoop},
      {Plant::kActivateHeldLinks, ring, Violation::kCreditLoop},
      {Plant::kAssumeMftsWritten, ring, Violation::kCreditLoop},
      {Plant::kBlankFirst, tree, Violation::kDropped},
      {Plant::kNoRetry, tree, Violation::kRepairUndone},
  };
  constexpr int kMaxSeeds = 300;
  for (const auto& [plant, shape, want] : kCases) {
    // The storm must pass without the bug, or the bug would prove nothing.
    const auto is_caught = [&, plant = plant, &shape = shape, want = want](int seed) {
      return RunStorm(shape, seed, Sweeps::kLocal, plant).violation == want &&
             !RunStorm(shape, seed, Sweeps::kLocal).violation;
    };
    int seed = 0;
    while (seed < kMaxSeeds && !is_caught(seed)) ++seed;
    EXPECT_LT(seed, kMaxSeeds) << "no storm caught plant " << static_cast<int>(plant);
  }
}

}  // namespace
}  // namespace mapperd::storm
