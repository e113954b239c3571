#include "core/commit/decide.h"

#include "core/commit/foreign_tables.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/routing/repair.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "gmock/gmock.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using Kind = AdminChange::Kind;
using testing::HasSubstr;

absl::StatusOr<Decision> Ask(const Map& map, const AdminChange& change) {
  const bool fresh = change.kind == Kind::kRebalance;
  return Decide(map, change, fresh ? FreshRoutings(map, Serially) : std::vector<Routing>(),
                Serially);
}

std::string Refusal(const Map& map, const AdminChange& change) {
  return std::string(Ask(map, change).status().message());
}

// Shortest paths round a ring of six, which close a credit loop.
Routes ShortestRoundRing(const Fabric& ring) {
  Routes routes = Align({}, ring);
  for (std::size_t i = 0; i < routes.columns.size(); ++i) {
    const EndPort& end = *ring.FindEndPort(routes.destinations[i].port);
    Entries entries(6);
    for (Row row = 0; row < 6; ++row)
      entries[row] = (*end.row + 6 - row) % 6 <= 3 ? PortNum{1} : PortNum{2};
    entries[*end.row] = end.switch_port;
    routes.columns[i] = MakeColumn(std::move(entries));
  }
  return routes;
}

Fabric Ring() {
  FabricBuilder builder;
  std::vector<Guid> switches;
  switches.reserve(6);
  for (int i = 0; i < 6; ++i)
    switches.push_back(builder.AddSwitch("switch" + std::to_string(i), 4));
  for (int i = 0; i < 6; ++i) {
    builder.Connect({switches[i], PortNum{1}}, {switches[(i + 1) % 6], PortNum{2}});
    builder.Connect({switches[i], PortNum{3}},
                    {builder.AddHost("host" + std::to_string(i)), PortNum{1}});
  }
  return builder.Build();
}

TEST(DecideTest, ADrainedSpineCarriesNoHostRouteAndGetsThemBack) {
  const Map first = RoutedMap(FatTree3(6));
  for (const Node& node : first.fabric.nodes()) {
    if (!node.IsSwitch() || node.description.starts_with("leaf")) continue;
    SCOPED_TRACE(node.description);
    const auto drained = Ask(first, {.kind = Kind::kDrain, .nodes = {node.guid}});
    ASSERT_TRUE(drained.ok()) << drained.status();
    const Map& map = drained->next;
    EXPECT_TRUE(Verify(map.fabric, map.routing.routes).Safe());
    const Map gone = Repaired(map, WithoutNodes(first.fabric, std::array{node.guid}));
    EXPECT_EQ(Compare(map.fabric, map.routing.routes, gone.fabric, gone.routing.routes),
              Disturbance());

    const Map back = Ask(map, {.kind = Kind::kUndrain, .nodes = {node.guid}})->next;
    EXPECT_EQ(Compare(first.fabric, first.routing.routes, back.fabric, back.routing.routes),
              Disturbance());
  }
}

TEST(DecideTest, RefusesADrainThatCutsOthersOff) {
  const Map map = RoutedMap(FatTree2(4));
  const Guid leaf = NodeCalled(map.fabric, "leaf002").guid;
  EXPECT_THAT(Refusal(map, {.kind = Kind::kDrain, .nodes = {leaf}}),
              HasSubstr("would cut off node0003 HCA-1, node0004 HCA-1,"));
  EXPECT_THAT(
      Refusal(map, {.kind = Kind::kDrain, .links = {{leaf, PortNum{3}}, {leaf, PortNum{4}}}}),
      HasSubstr("would cut off leaf002"));
  EXPECT_THAT(Refusal(map, {.kind = Kind::kDrain, .links = {{leaf, PortNum{1}}}}),
              HasSubstr("drain the host instead"));
  EXPECT_TRUE(Ask(map, {.kind = Kind::kDrain,
                        .nodes = {leaf, NodeCalled(map.fabric, "node0003").guid,
                                  NodeCalled(map.fabric, "node0004").guid}})
                  .ok());
}

TEST(DecideTest, AFreezeLetsRepairsThroughAndKeepsRoutesFromGoingHome) {
  const Map first = RoutedMap(FatTree2(8));
  const Map frozen = Ask(first, {.kind = Kind::kFreeze})->next;
  EXPECT_THAT(Refusal(frozen, {.kind = Kind::kRebalance}), HasSubstr("mapctl thaw"));
  const PortId link = SwitchCables(first.fabric).back();
  const Map drained = Ask(frozen, {.kind = Kind::kDrain, .links = {link}})->next;
  const Map undrained = Ask(drained, {.kind = Kind::kUndrain, .links = {link}})->next;
  EXPECT_NE(drained.routing.routes, first.routing.routes);
  EXPECT_EQ(undrained.routing.routes, drained.routing.routes);
  EXPECT_EQ(Ask(undrained, {.kind = Kind::kThaw})->next.routing.routes, first.routing.routes);
}

TEST(DecideTest, RoutesWithACreditLoopAreKeptUntilARebalanceIsForced) {
  Map map{.mode = Mode::kRoute, .fabric = Ring()};
  const Routes found = ShortestRoundRing(map.fabric);
  map.routing = *Adopt(map, found);
  EXPECT_EQ(map.routing.fit, Routing::Fit::kInherited);
  EXPECT_EQ(map.routing.routes, found);
  EXPECT_THAT(Refusal(map, {.kind = Kind::kRebalance}), HasSubstr("--force"));

  const auto forced = Ask(map, {.kind = Kind::kRebalance, .force = true});
  ASSERT_TRUE(forced.ok()) << forced.status();
  EXPECT_TRUE(Verify(map.fabric, forced->next.routing.routes).Safe());
  EXPECT_THAT(
      Decide(forced->next, {.kind = Kind::kRollback, .force = true}, {map.routing}, Serially)
          .status()
          .message(),
      HasSubstr("do not verify"));
}

TEST(DecideTest, AdoptionKeepsHostRoutesAndAddsThoseToSwitches) {
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Map other =
        RoutedMap(seed % 2 == 0 ? CutCables(FatTree3(6), 5, seed) : RandomFabric(seed, 9));
    Routes found = other.routing.routes;
    for (std::size_t i = 0; i < found.columns.size(); ++i) {
      if (other.fabric.FindEndPort(found.destinations[i].port)->role == EndPort::Role::kHost)
        continue;
      found.columns[i] = MakeColumn(Entries(found.switches.size(), kNoRoute));
    }
    const std::optional<Routing> adopted = Adopt({.fabric = other.fabric}, found);
    ASSERT_TRUE(adopted);
    EXPECT_TRUE(Verify(other.fabric, adopted->routes).Safe());
    EXPECT_EQ(Compare(other.fabric, found, other.fabric, adopted->routes), Disturbance());
  }
  const Fabric cold = FatTree2(4);
  EXPECT_FALSE(Adopt({.fabric = cold}, Align({}, cold)));
}

TEST(DecideTest, TablesOfOtherEpochsAreNotForeign) {
  const Map first = RoutedMap(FatTree2(8));
  const std::vector<PortId> cables = SwitchCables(first.fabric);
  const Map drained = Ask(first, {.kind = Kind::kDrain, .links = {cables.back()}})->next;
  const Map other = Ask(first, {.kind = Kind::kDrain, .links = {cables[5]}})->next;
  EXPECT_FALSE(SeemsForeign(first.routing.routes, drained));
  EXPECT_FALSE(SeemsForeign({}, drained));
  EXPECT_FALSE(SeemsForeign(other.routing.routes, drained));
}

}  // namespace
}  // namespace mapperd::test
