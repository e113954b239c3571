// The order of writes in which routes that need several lanes are replaced.
#include "core/install/install_plan.h"
#include "gmock/gmock.h"
#include "tests/unit/handover/shortest_routes.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

bool IsSubset(const Routes& part, const Routes& whole) {
  return std::ranges::all_of(Difference(whole, part),
                             [](const Write& write) { return write.port == kNoRoute; });
}

TEST(ReplacementTest, NoSwitchGetsANewEntryWhileAnotherHoldsAnOldOne) {
  const Map old = RingWithShortestRoutes(9);
  const auto map = std::make_shared<const Map>(RoutedMap(old.fabric));
  Verifier verifier;
  const install::Plan plan = install::PlanInstall(
      verifier, {.map = map, .from = old.routing.routes, .relies_on_lanes = true});
  ASSERT_TRUE(plan.rejection.ok()) << plan.rejection;
  ASSERT_THAT(plan.waves.states, testing::SizeIs(2));
  EXPECT_TRUE(IsSubset(plan.waves.states[0], old.routing.routes));
  EXPECT_TRUE(IsSubset(plan.waves.states[0], map->routing.routes));
  EXPECT_EQ(plan.waves.states[1], map->routing.routes);
  EXPECT_GT(plan.waves.paused, 0U);
}

}  // namespace
}  // namespace mapperd::test
