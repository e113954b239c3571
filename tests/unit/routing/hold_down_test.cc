#include "core/routing/hold_down.h"

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/repair.h"
#include "core/verify/verifier.h"
#include "gtest/gtest.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

TEST(HoldDownTest, DoublesWhileALinkFlapsAndResetsWhenItIsQuiet) {
  const Fabric up = FatTree2(4);
  const PortId link = SwitchCables(up)[0];
  const Fabric down = Remember(up, WithoutLinks(up, std::array{link}), Time(), 1h);
  const struct {
    const char* why;
    std::chrono::seconds at;
    const Fabric& fabric;
    std::vector<Hold> want;
  } kStory[] = {
      {"a sound link is not held", 0s, up, {}},
      {"failure acts at once", 1s, down, {{link, 1, true}}},
      {"time spent down does not count", 100s, up, {{link, 1, true}}},
      {"one second short", 109s, up, {{link, 1, true}}},
      {"up for the whole hold-down", 110s, up, {{link, 1, false}}},
      {"it fails again soon", 120s, down, {{link, 2, true}}},
      {"the trial starts over", 121s, up, {{link, 2, true}}},
      {"and is twice as long", 140s, up, {{link, 2, true}}},
      {"until it is over", 141s, up, {{link, 2, false}}},
      {"a long quiet is forgiven", 301s, up, {}},
      {"so the next failure is the first", 302s, down, {{link, 1, true}}},
  };
  HoldDown holds(10s);
  const Fabric* before = &up;
  for (const auto& row : kStory) {
    holds.Step(*std::exchange(before, &row.fabric), row.fabric, HoldDown::Instant(row.at));
    EXPECT_EQ(holds.holds(), row.want) << row.why;
  }
}

TEST(HoldDownTest, HasALimitAndStartsAgainAfterARestart) {
  const Fabric fabric = FatTree2(4);
  HoldDown holds(10s, {{SwitchCables(fabric)[0], 50, true}});
  holds.Step(fabric, fabric, HoldDown::Instant(5s));
  EXPECT_EQ(holds.NextRelease(), HoldDown::Instant(645s));
}

TEST(HoldDownTest, AHeldLinkTakesRoutesOnlyWhenItIsTheOnlyPath) {
  const Fabric whole = FatTree2(4);
  const Guid leaf = NodeCalled(whole, "leaf003").guid;
  const PortId flapping{leaf, PortNum{3}};
  const auto crosses = [&](const Map& map) {
    return std::ranges::any_of(map.routing.routes.columns, [&](const Column& column) {
      return (*column)[*map.fabric.RowOf(leaf)] == flapping.port;
    });
  };
  Map map = Repaired(RoutedMap(whole), WithoutLinks(whole, std::array{flapping}));
  map.holds = {{flapping, 1, true}};
  map = Repaired(map, whole);
  map.routing = RestoreHomeRoutes(map, Reorder::kIfNeeded);
  EXPECT_FALSE(crosses(map));

  map = Repaired(map, WithoutLinks(whole, std::array{PortId{leaf, PortNum{4}}}));
  EXPECT_TRUE(crosses(map));
  EXPECT_TRUE(Verify(map.fabric, map.routing.routes).Safe());
}

}  // namespace
}  // namespace mapperd::test
