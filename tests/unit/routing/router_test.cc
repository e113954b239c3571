#include "core/routing/router.h"

#include "common/base/threads.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "gtest/gtest.h"
#include "tests/support/dumps.h"
#include "tools/sim/faults.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

struct Floor {
  const char* fabric;
  double random;
  double shift;
};

void ExpectBalance(const Fabric& fabric, const Floor& floor) {
  SCOPED_TRACE(floor.fabric);
  const Routes routes = RouteFabric(fabric, ParallelForOnCores).routes;
  EXPECT_TRUE(Verify(fabric, routes).Safe());
  const Balance balance = ScoreBalance(fabric, routes, ParallelForOnCores);
  EXPECT_GE(balance.random, floor.random);
  EXPECT_GE(balance.shift, floor.shift);
}

TEST(RouterTest, ReachesTheBalanceTargetsOnSyntheticFabrics) {
  for (const Floor& floor : {Floor{"ft3-1024", 0.526, 1.0},
                             {"ft3-1024-cut3", 0.496, 0.80},
                             {"ft2-648-cut3", 0, 0.92},
                             {"torus-500", 0.213, 0},
                             {"hyperx-672", 0.607, 0},
                             {"dragonfly-1056", 0.384, 0}}) {
    ExpectBalance(*Generate(floor.fabric), floor);
  }
}

TEST(RouterTest, ReachesTheBalanceTargetsOnRealSites) {
  SKIP_WITHOUT_SITE_FILES();
  for (const Floor& floor : {Floor{"selene-compute-hdr.ibnet", 0.528, 0},
                             {"dgx-ndr.ibnet", 0.636, 0},
                             {"psmn-x5-qdr.ibnet", 0.611, 0},
                             {"avakas.ports", 0.694, 0.97},
                             {"sx6036-qdr-152.ibnet", 0, 0},
                             {"ufm-lab-mixed.ibnet", 0, 0},
                             {"lab-edr-errorline.ibnet", 0, 0},
                             {"manpage-voltaire-g.ibnet", 0, 0},
                             {"plafrim2-net0.ports", 0, 0}}) {
    ExpectBalance(SiteFabric(floor.fabric), floor);
  }
}

TEST(RouterTest, GivesTheSameBytesOnAnyNumberOfThreads) {
  for (const Fabric& fabric : {CutCables(FatTree3(8), 5, 1), Torus(3, 2), RandomFabric(7, 20)}) {
    EXPECT_EQ(RouteFabric(fabric, ParallelForOnCores), RouteFabric(fabric));
  }
}

TEST(RouterTest, RoutesAFabricWithNoSwitchOrNoHost) {
  FabricBuilder pair;
  pair.Connect(pair.AddHost("a"), pair.AddHost("b"));
  EXPECT_TRUE(RouteFabric(pair.Build()).routes.columns.empty());

  FabricBuilder bare;
  bare.Connect(bare.AddSwitch("a", 4), bare.AddSwitch("b", 4));
  const Fabric fabric = bare.Build();
  EXPECT_EQ(Verify(fabric, RouteFabric(fabric).routes).others, Pairs{.connected = 2});
}

// Two switches with twenty hosts each, joined by a cable at each of `speeds`.
Fabric Dumbbell(std::initializer_list<Speed> speeds, std::uint8_t lmc = 0) {
  FabricBuilder builder;
  const std::array ends = {builder.AddSwitch("left", 24), builder.AddSwitch("right", 24)};
  for (const Speed speed : speeds) builder.Connect(ends[0], ends[1], 4, speed);
  for (int i = 0; i < 40; ++i) {
    const Guid host = builder.AddHost("host" + std::to_string(i));
    builder.node(host).port(PortNum{1}).lmc = lmc;
    builder.Connect(ends[i / 20], host);
  }
  return builder.Build();
}

TEST(RouterTest, GivesALinkRoutesInProportionToItsRate) {
  const Fabric fabric = Dumbbell({Speed::kHdr, Speed::kEdr, Speed::kEdr});
  const Routes routes = RouteFabric(fabric).routes;
  std::map<int, int> hosts_by_port;
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost || end.row != 1) continue;
    ++hosts_by_port[Raw((*routes.columns[*routes.IndexOf({end.guid})])[0])];
  }
  EXPECT_EQ(hosts_by_port, (std::map<int, int>{{1, 10}, {2, 5}, {3, 5}}));
}

TEST(RouterTest, GivesAHostsLidsDifferentPaths) {
  const Fabric fabric = Dumbbell({Speed::kHdr, Speed::kHdr}, 1);
  const Routes routes = RouteFabric(fabric).routes;
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost) continue;
    const Row far = 1 - *end.row;
    EXPECT_NE((*routes.columns[*routes.IndexOf({end.guid, 0})])[far],
              (*routes.columns[*routes.IndexOf({end.guid, 1})])[far]);
  }
}

// Two spines of each leaf share their cores here, so no order allows every route of its root.
TEST(RouterTest, LosingTheRootOfARealTreeMovesNoWorkingRoute) {
  SKIP_WITHOUT_SITE_FILES();
  const Fabric whole = SiteFabric("selene-compute-hdr.ibnet");
  const Map first{.fabric = whole, .routing = RouteFabric(whole, ParallelForOnCores)};
  const Map map = Repaired(first, WithoutNodes(whole, std::array{first.routing.order[0]}));
  EXPECT_TRUE(Verify(map.fabric, map.routing.routes).Safe());
  EXPECT_EQ(Compare(whole, first.routing.routes, map.fabric, map.routing.routes).excess, 0U);
}

}  // namespace
}  // namespace mapperd::test
