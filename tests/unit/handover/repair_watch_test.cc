#include "core/handover/repair_watch.h"

#include <array>

#include "core/fabric/pruning.h"
#include "core/routing/router.h"
#include "gmock/gmock.h"
#include "tests/unit/handover/shortest_routes.h"

namespace mapperd::test {
namespace {

class RepairWatchTest : public testing::Test {
 protected:
  std::string_view Need(const Fabric& fabric, const Routes& routes) {
    return watch_.Check(fabric, routes, ring_.nodes().back().ports[1].guid).value_or("none");
  }
  Fabric WithoutAHost() const { return WithoutNodes(ring_, std::array{ring_.nodes()[5].guid}); }
  Routes WithoutRoutesToASwitch() const {
    Routes routes = safe_;
    routes.columns[0] = MakeColumn(Entries(routes.switches.size(), kNoRoute));
    return routes;
  }

  const Fabric ring_ = RingOfSwitches(5);
  const Routes safe_ = RouteFabric(ring_).routes;
  const Routes looping_ = RingWithShortestRoutes(5).routing.routes;
  RepairWatch watch_;
};

TEST_F(RepairWatchTest, AHostsRebootNeedsNoRepair) {
  EXPECT_EQ(Need(ring_, safe_), "none");
  EXPECT_EQ(Need(WithoutAHost(), safe_), "none");
  EXPECT_EQ(Need(ring_, safe_), "none");
}

TEST_F(RepairWatchTest, ACutOrANewHostNeedsOneEvenAtTheFirstCheck) {
  const Fabric cut = WithoutLinks(ring_, std::array{PortId{ring_.switches()[0], PortNum{2}}});
  EXPECT_THAT(Need(cut, safe_), testing::HasSubstr("between hosts"));
  EXPECT_THAT(Need(ring_, Align(safe_, WithoutAHost())), testing::HasSubstr("between hosts"));
}

TEST_F(RepairWatchTest, ANewLoopOrASwitchOutOfReachNeedsOne) {
  EXPECT_EQ(Need(ring_, safe_), "none");
  EXPECT_THAT(Need(ring_, looping_), testing::HasSubstr("credit loop"));
  EXPECT_THAT(Need(ring_, WithoutRoutesToASwitch()), testing::HasSubstr("subnet manager"));
}

TEST_F(RepairWatchTest, WhatTheOldEngineLeftNeedsNone) {
  EXPECT_EQ(Need(ring_, looping_), "none");
  EXPECT_EQ(Need(ring_, looping_), "none");
  watch_ = {};
  EXPECT_EQ(Need(ring_, WithoutRoutesToASwitch()), "none");
  EXPECT_EQ(Need(ring_, WithoutRoutesToASwitch()), "none");
}

}  // namespace
}  // namespace mapperd::test
