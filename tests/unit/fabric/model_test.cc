#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "core/fabric/generate.h"
#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/fabric/routes.h"
#include "core/util/printable.h"
#include "tests/unit/fabric/support.h"

namespace mapperd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(FabricTest, TheOrderOfNodesDoesNotMatter) {
  const Fabric fabric = FatTree2(4);
  EXPECT_TRUE(Fabric({fabric.nodes().rbegin(), fabric.nodes().rend()}) == fabric);
}

TEST(FabricTest, FindsNothingThatItLacks) {
  const Fabric fabric = FatTree2(4);
  EXPECT_EQ(fabric.Find(Guid{1}), nullptr);
  EXPECT_EQ(fabric.Find(At(fabric.switches()[0], 5)), nullptr);
  EXPECT_EQ(fabric.FindEndPort(Guid{1}), nullptr);
  EXPECT_FALSE(fabric.RowOf(Described(fabric, "node0001 HCA-1")));
}

TEST(FabricTest, AnAggregationNodeIsOnItsSwitchsLastPort) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 2);
  builder.Connect(leaf, builder.AddAdapter("Mellanox Technologies Aggregation Node"));
  builder.Connect(leaf, builder.AddAdapter("Mellanox Technologies Aggregation Node"));
  const Fabric fabric = builder.Build();
  EXPECT_EQ(fabric.end_ports()[1].role, EndPort::Role::kHost);
  EXPECT_EQ(fabric.end_ports()[2].role, EndPort::Role::kAggregation);
}

TEST(FabricTest, PrintableEscapesAllButText) {
  EXPECT_EQ(Printable("nœud \x1b[2J\n"), "nœud \\x1b[2J\\x0a");
  EXPECT_EQ(Printable("\u061c\u200e\u200f"), R"(\xd8\x9c\xe2\x80\x8e\xe2\x80\x8f)");
  EXPECT_EQ(Printable("\xc2\x9b \xc0\xaf \xed\xa0\x80 \xe2\x82"),
            "\\xc2\\x9b \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
  EXPECT_EQ(DisplayName(Node{.guid = Guid{0x2a}}), "0x000000000000002a");
}

TEST(FabricTest, RatesMultiplyLanesBySpeed) {
  EXPECT_EQ(MegabitsPerSecond({.lanes = 4, .speed = Speed::kHdr}), 200'000U);
  EXPECT_EQ(MegabitsPerSecond({.lanes = 4, .speed = Speed::kUnknown}), 0U);
}

TEST(GenerateTest, NamesGiveTheirShapes) {
  const std::pair<const char*, FabricCounts> kShapes[] = {
      {"ft2-8", {6, 8, 16}},
      {"ft2-648", {54, 648, 1296}},
      {"ft2-648-cut3", {54, 648, 1277}},
      {"ft3-16", {20, 16, 48}},
      {"ft3-1024-cut3", {320, 1024, 3011}},
      {"ft3-3456", {720, 3456, 10368}},
      {"ft3-11664", {1620, 11664, 34992}},
      {"torus-500", {125, 500, 875}},
      {"hyperx-672", {96, 672, 1536}},
      {"dragonfly-1056", {264, 1056, 2508}},
      {"ft2-32-cut100", {12, 32, 32 + 11}},  // A spanning tree stays.
  };
  for (const auto& [name, census] : kShapes) {
    const Fabric fabric = Generate(name).value();
    EXPECT_EQ(Count(fabric), census) << name;
    EXPECT_TRUE(ReachableFrom(fabric, fabric.switches()[0]) == fabric) << name;
  }
}

TEST(GenerateTest, AWrongNameGetsARightOne) {
  EXPECT_EQ(ErrorOf(Generate("ft3-1000")), "no ft3 fabric has 1000 hosts: the nearest is ft3-1024");
  EXPECT_THAT(ErrorOf(Generate("ft3-2000000000")), HasSubstr("nearest is ft3-43904"));
  for (const char* name : {"", "ft3", "ring-8", "ft2-8-cut", "ft2-8-cut101", "ft2-8-cut3-x"}) {
    EXPECT_TRUE(absl::IsNotFound(Generate(name).status())) << name;
  }
}

// Published scores depend on exactly which cables are missing.
TEST(GenerateTest, SeedsKeepTheirFabrics) {
  const auto digest = [](const Fabric& fabric) {
    std::uint32_t sum = 0;
    for (const Node& node : fabric.nodes()) {
      for (const Port& port : node.ports) sum = sum * 31 + (port.peer ? Raw(port.peer->port) : 0);
    }
    return sum;
  };
  EXPECT_EQ(digest(Generate("ft3-1024-cut3").value()), 3716651543U);
  EXPECT_EQ(digest(RandomFabric(7, 20)), 2458689514U);
}

TEST(GenerateTest, RandomFabricsAreConnectedAndUntidy) {
  int loopbacks = 0;
  int with_lmc = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const Fabric fabric = RandomFabric(seed, 1 + seed % 12);
    EXPECT_TRUE(ReachableFrom(fabric, fabric.switches()[0]) == fabric) << "seed " << seed;
    EXPECT_EQ(std::ranges::count(LidsOf(fabric, DestinationsOf(fabric)), Lid{}), 0)
        << "seed " << seed;
    for (const Node& node : fabric.nodes()) {
      for (const Port& port : node.ports) {
        loopbacks += port.peer && port.peer->node == node.guid;
        with_lmc += port.lmc > 0;
      }
    }
  }
  EXPECT_GT(loopbacks, 0);
  EXPECT_GT(with_lmc, 0);
}

TEST(GenerateTest, TheBuilderRefusesTwoCablesInOnePort) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 2);
  builder.Connect(At(leaf, 1), At(builder.AddHost("a"), 1));
  EXPECT_THROW(builder.Connect(At(leaf, 1), At(builder.AddHost("b"), 1)), std::logic_error);
}

TEST(RoutesTest, AlignKeepsEntriesAndBlanksNewOnes) {
  const Fabric whole = FatTree2(4);
  const Fabric part = WithoutNodes(whole, std::array{whole.switches()[0]});
  Routes routes = Align({}, part);
  routes = Apply(routes, std::array{Write{.column = 0, .row = 1, .port = PortNum{3}}});
  EXPECT_EQ(Align(routes, part).columns[0], routes.columns[0]);

  const Routes grown = Align(routes, whole);
  const auto column = static_cast<std::uint32_t>(*grown.IndexOf(routes.destinations[0]));
  EXPECT_THAT(Difference(Align({}, whole), grown), ElementsAre(Write{column, 2, PortNum{3}}));
  EXPECT_TRUE(Align(grown, part) == routes);
}

TEST(RoutesTest, TablesAreIndexedByLid) {
  const Fabric fabric = FatTree2(4);
  const Routes routes = Apply(Align({}, fabric), std::array{Write{6, 0, PortNum{1}}});
  std::vector<Table> tables(fabric.switches().size());
  for (Row row = 0; row < tables.size(); ++row) {
    tables[row] = {.node = fabric.switches()[row], .by_lid = Entries(8, kNoRoute)};
  }
  tables[0].by_lid[7] = PortNum{1};
  EXPECT_TRUE(RoutesFromTables(fabric, tables) == routes);

  tables[0].complete = false;
  tables.pop_back();
  EXPECT_THAT(RoutesFromTables(fabric, tables).unread,
              ElementsAre(fabric.switches().front(), fabric.switches().back()));
}

TEST(RoutesTest, NoLidIsGivenTwice) {
  const Fabric tree = FatTree2(2);
  const Fabric fabric = Edited(tree, Described(tree, "node0002 HCA-1"),
                               [](Node& node) { node.ports[1].lid = Lid{4}; });
  EXPECT_THAT(LidsOf(fabric, DestinationsOf(fabric)),
              ElementsAre(Lid{1}, Lid{2}, Lid{3}, Lid{4}, Lid{0}));
}

TEST(PathsTest, DirectedRoutesAvoidLinksThatAreDown) {
  const Fabric whole = FatTree2(4);
  const Fabric seen = WithoutLinks(whole, std::array{At(Described(whole, "leaf001"), 3)});
  const Fabric known = Remember(whole, seen, Time{}, std::chrono::hours(1));
  const Guid origin = known.Find(At(Described(known, "node0001 HCA-1"), 1))->guid;
  const auto routes = DirectedRoutes(known, origin);
  EXPECT_THAT(routes.at(Described(known, "leaf001")), ElementsAre(PortNum{1}));
  EXPECT_THAT(routes.at(Described(known, "spine001")),
              ElementsAre(PortNum{1}, PortNum{4}, PortNum{2}, PortNum{3}));
  EXPECT_TRUE(DirectedRoutes(known, Guid{1}).empty());
}

TEST(PathsTest, DirectedRoutesEndAtTheHopLimit) {
  FabricBuilder builder;
  const Guid first = builder.AddSwitch("first", 2);
  Guid last = first;
  for (int i = 0; i < 70; ++i) {
    const Guid next = builder.AddSwitch("next", 2);
    builder.Connect(std::exchange(last, next), next);
  }
  EXPECT_EQ(DirectedRoutes(builder.Build(), first).size(), kMaxDirectedHops + 1);
}

TEST(PathsTest, LeafOrderKeepsAPodTogether) {
  FabricBuilder builder;
  const std::array spines = {builder.AddSwitch("even", 3), builder.AddSwitch("odd", 3)};
  const Guid core = builder.AddSwitch("core", 2);
  for (const Guid spine : spines) builder.Connect(spine, core);
  for (int i = 0; i < 4; ++i) {
    const Guid leaf = builder.AddSwitch("leaf", 2);
    builder.Connect(leaf, builder.AddAdapter(std::to_string(i)));
    builder.Connect(leaf, spines[i % 2]);
  }
  const Fabric fabric = builder.Build();
  std::string order;
  for (const EndPort* end : HostsInLeafOrder(fabric))
    order += fabric.Find(end->id.node)->description;
  EXPECT_EQ(order, "0213");
}

}  // namespace
}  // namespace mapperd::test
