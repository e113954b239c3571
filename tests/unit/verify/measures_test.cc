#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/verify/scenes.h"

namespace mapperd {
namespace {

using namespace scenes;

void Backwards(std::size_t count, const std::function<void(std::size_t)>& job) {
  while (count > 0) job(--count);
}

TEST(BalanceTest, DModKOnAFullTree) {
  const Fabric fabric = FatTree3(16);
  const Balance balance = ScoreBalance(fabric, ShortestPaths(fabric));
  EXPECT_EQ(balance.shift, 1);
  EXPECT_NEAR(balance.random, 0.531, 0.002);
}

TEST(BalanceTest, FlowsShareALinkAndLostOnesGetNothing) {
  FabricBuilder builder;
  const Guid left = builder.AddSwitch("left", 3);
  const Guid right = builder.AddSwitch("right", 3);
  for (const Guid leaf : {left, left, right, right}) builder.Connect(leaf, builder.AddHost("h"));
  builder.Connect(left, right);
  const Fabric fabric = builder.Build();
  const Routes routes = ShortestPaths(fabric);
  // Shifts by one and three send one flow each way across the link; the shift by two sends two.
  EXPECT_DOUBLE_EQ(ScoreBalance(fabric, routes).shift, (1 + 0.5 + 1) / 3);
  EXPECT_DOUBLE_EQ(ScoreBalance(Cut(fabric, {left, PortNum{3}}), routes).shift,
                   (0.5 + 0 + 0.5) / 3);
  EXPECT_EQ(ScoreBalance(fabric, routes, Backwards), ScoreBalance(fabric, routes));
}

TEST(BalanceTest, ALoopingFlowGetsNothing) {
  const Fabric ring = Ring(3).Build();
  const Routes routes =
      With(ShortestPaths(ring), {Entry(ring, "s0", "h2", 2), Entry(ring, "s1", "h2", 3)});
  EXPECT_DOUBLE_EQ(ScoreBalance(ring, routes).shift, 2.0 / 3);
}

TEST(DisturbanceTest, CountsWhatBrokeAndWhatMovedBesides) {
  const Fabric before = Ring(3).Build();
  const Routes old = ShortestPaths(before);
  const Fabric after = Cut(before, At(before, "s0", 2));
  EXPECT_EQ(Compare(before, old, after, old), (Disturbance{.broken = 2}));
  EXPECT_EQ(Compare(before, old, after, ShortestPaths(after)),
            (Disturbance{.broken = 2, .moved = 2}));

  const Routes detour = With(old, {Entry(before, "s0", "h1", 3)});
  EXPECT_EQ(Compare(before, old, before, detour), (Disturbance{.moved = 1, .excess = 1}));
  EXPECT_THAT(
      MovedPairs(before, old, before, detour, 10),
      testing::ElementsAre(MovedPair{End(before, "h0").guid, {End(before, "h1").guid}, true}));
}

TEST(DisturbanceTest, ARebootDisturbsNobody) {
  const Fabric fabric = Ring(3).Build();
  const Routes routes = ShortestPaths(fabric);
  EXPECT_EQ(Compare(fabric, routes, PowerOff(fabric, At(fabric, "h1", 1).node), routes),
            Disturbance{});
}

}  // namespace
}  // namespace mapperd
