#include "core/fabric/failed_routes.h"

#include <gmock/gmock.h>

#include "core/fabric/generate.h"

namespace mapperd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Sends rounds of requests from the first host, which is on leaf001.
class FailedRoutesTest : public testing::Test {
 protected:
  Guid Switch(std::string_view name) const {
    return std::ranges::find(fabric_.nodes(), name, &Node::description)->guid;
  }
  bool Visits(const DirectedRoute& route, Guid node) const {
    Guid at = fabric_.FindEndPort(origin_)->id.node;
    return std::ranges::any_of(route, [&](PortNum exit) {
      at = fabric_.Find(PortId{at, exit})->peer->node;
      return at == node;
    });
  }
  // Writes to every switch while `dead` loses all that reaches it. Returns the switches that fail.
  std::vector<Guid> RoundWith(Guid dead) {
    const auto routes = DirectedRoutes(fabric_, origin_, failed_.penalties());
    std::vector<Guid> failed;
    for (const Guid node : fabric_.switches()) {
      if (Visits(routes.at(node), dead)) failed.push_back(node);
    }
    failed_.NoteFailures(fabric_, origin_, routes, failed);
    return failed;
  }

  const Fabric fabric_ = FatTree2(4);
  const Guid origin_ =
      std::ranges::find(fabric_.end_ports(), EndPort::Role::kHost, &EndPort::role)->guid;
  FailedRoutes failed_;
};

TEST_F(FailedRoutesTest, TheSwitchesBehindADeadSpineAreReachedAnotherWayAndNeverBlamed) {
  const Guid spine = Switch("spine001");
  EXPECT_EQ(RoundWith(spine).size(), 4U);
  EXPECT_THAT(failed_.Culprits(), IsEmpty());
  for (int round = 0; round < 40; ++round) {
    EXPECT_THAT(RoundWith(spine), ElementsAre(spine));
    EXPECT_THAT(failed_.Culprits(), ElementsAre(spine));
  }
  failed_.NoteSuccess();
  EXPECT_THAT(failed_.Culprits(), IsEmpty());

  // A new failure outweighs the forty old ones.
  const Guid other = Switch("spine002");
  EXPECT_THAT(RoundWith(other), testing::Contains(Switch("leaf002")));
  EXPECT_THAT(RoundWith(other), ElementsAre(other));
}

TEST_F(FailedRoutesTest, ASwitchThatNoRouteAvoidsIsBlamedForThoseBehindIt) {
  const Guid first = Switch("leaf001");
  RoundWith(first);
  EXPECT_EQ(RoundWith(first).size(), fabric_.switches().size());
  EXPECT_THAT(failed_.Culprits(), ElementsAre(first));
}

TEST(PenalizedRoutesTest, ADetourBeyondTheHopLimitIsNotTaken) {
  FabricBuilder builder;
  const Guid host = builder.AddHost("origin");
  const Guid first = builder.AddSwitch("ring", 3);
  builder.Connect(host, first);
  Guid last = first;
  for (int hop = 1; hop < 100; ++hop) {
    const Guid next = builder.AddSwitch("ring", 2);
    builder.Connect(std::exchange(last, next), next);
  }
  builder.Connect(last, first);
  const Fabric ring = builder.Build();
  const Guid origin = ring.Find(host)->ports[1].guid;
  const auto routes = DirectedRoutes(ring, origin, {{PortId{last, PortNum{0}}, 1000}});
  EXPECT_EQ(routes.size(), 100U);
  for (const auto& [node, route] : routes) EXPECT_LE(route.size(), kMaxDirectedHops);
}

}  // namespace
}  // namespace mapperd
