#include "tools/mapctl/export/slurm.h"

#include <array>
#include <random>
#include <set>

#include "core/fabric/find.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/formats/host_list.h"
#include "core/routing/fat_tree.h"
#include "fmt/core.h"
#include "gmock/gmock.h"

namespace mapperd::mapctl {
namespace {

using Names = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// The lines of the tree, with no GUIDs.
Names Outline(const Fabric& fabric, const Names& only = {}) {
  const auto given = [](std::string name) {
    const std::size_t guid = name.find("-0");
    return guid == std::string::npos ? name : name.erase(guid, 17);
  };
  Names lines;
  for (const SlurmGroup& group : TreeOf(fabric, PlaceHosts(fabric, "", only).value()).switches) {
    std::string& line = lines.emplace_back(given(group.name) + ':' + FormatHostRanges(group.hosts));
    for (const std::string& child : group.switches) line += ' ' + given(child);
  }
  return lines;
}

std::string TreeText(const Fabric& fabric) {
  return FormatTopology(TreeOf(fabric, PlaceHosts(fabric).value()));
}

Guid AddLeaf(FabricBuilder& builder, const std::string& name, const Names& adapters) {
  const Guid leaf = builder.AddSwitch(name, 16);
  for (const std::string& adapter : adapters) builder.Connect(builder.AddAdapter(adapter), leaf);
  return leaf;
}

TEST(HostRangesTest, ExpandToTheSameNames) {
  EXPECT_EQ(FormatHostRanges(Names{"n10", "n9", "login", "r1n08", "r1n09", "r1n11", "n9", "x7"}),
            "login,n[9-10],r1n[08-09,11],x7");
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::set<std::string> names;
    for (int i = 0; i < 30; ++i) {
      const unsigned long long first = std::array{0ULL, 93ULL, 999'999'995ULL}[random() % 3];
      const std::size_t digits = 1 + random() % 3;
      names.insert(fmt::format("n{:0{}}", first + random() % 12, digits));
    }
    const Names sorted(names.begin(), names.end());
    const std::string text = FormatHostRanges(sorted);
    const std::vector<ListedHost> hosts = ParseHosts("ranges", text).value();
    Names expanded(hosts.size());
    std::ranges::transform(hosts, expanded.begin(), &ListedHost::name);
    std::ranges::sort(expanded);
    ASSERT_EQ(expanded, sorted) << text;
  }
}

TEST(SlurmTreeTest, HasTheHostsAskedForAsTheyAreSpelt) {
  EXPECT_THAT(Outline(FatTree2(4), {"node0001", "NODE0002", "node0008.example.org", "spare1"}),
              ElementsAre("leaf001:NODE0002,node0001", "leaf004:node0008.example.org",
                          "unplaced:spare1", "spine001: leaf001 leaf004",
                          "spine002: leaf001 leaf004", "root: spine001 spine002 unplaced"));
}

TEST(SlurmTreeTest, WhatTheMapRemembersStaysAndNamesOutlastTheRest) {
  const Fabric whole = FatTree3(4);
  std::vector<Guid> gone;
  for (const char* name : {"leaf001", "core002", "node0016"}) {
    gone.push_back(FindNode(whole, name).value()->guid);
  }
  const Fabric seen = WithoutNodes(whole, gone);
  const Fabric known = Remember(whole, seen, Time{}, std::chrono::hours(1));
  const std::string text = TreeText(whole);
  EXPECT_EQ(TreeText(known), text);
  EXPECT_THAT(PlaceHosts(known)->absent, ElementsAre("node0001", "node0002", "node0016"));
  for (const SlurmGroup& group : TreeOf(seen, *PlaceHosts(seen)).switches) {
    EXPECT_THAT(text, HasSubstr("SwitchName=" + group.name + ' '));
  }
}

TEST(SlurmTreeTest, HostsOnASpineGetALeafAndEachIslandARoot) {
  FabricBuilder builder;
  const Guid spine = AddLeaf(builder, "spine", {"io1.example.org", "localhost"});
  builder.Connect(spine, AddLeaf(builder, "a", {"n1", "n2", "n3"}));
  builder.Connect(spine, AddLeaf(builder, "b", {"n4", "n5", "n6"}));
  builder.Connect(spine, AddLeaf(builder, "empty", {}));
  const Guid island = AddLeaf(builder, "c", {"m1"});
  builder.Connect(island, AddLeaf(builder, "x", {}));
  builder.Connect(island, AddLeaf(builder, "y", {}));
  const Fabric fabric = builder.Build();
  EXPECT_THAT(Outline(fabric),
              ElementsAre("a:n[1-3]", "b:n[4-6]", "c:m1", "spine-hosts:io1",
                          "spine: a b spine-hosts", "x: c", "y: c", "c-root: x y"));
  EXPECT_EQ(TreeOf(fabric, *PlaceHosts(fabric)).fabrics, 2);
  EXPECT_EQ(PlaceHosts(fabric)->unnamed.size(), 1U);
}

// How many lines the tree has on each level.
std::vector<int> Levels(const Fabric& fabric) {
  std::vector<int> by_level;
  for (const SlurmGroup& group : TreeOf(fabric, *PlaceHosts(fabric)).switches) {
    by_level.resize(group.level + 1);
    ++by_level.back();
  }
  return by_level;
}

TEST(SlurmTreeTest, APodThatIsSwitchedOffIsNoTier) {
  const Fabric whole = FatTree3(4);
  EXPECT_THAT(Levels(whole), ElementsAre(8, 8, 4, 1));
  std::vector<Guid> off;
  for (const char* name : {"node0013", "node0014", "node0015", "node0016"}) {
    off.push_back(FindNode(whole, name).value()->guid);
  }
  const Fabric fabric = WithoutNodes(whole, off);
  EXPECT_THAT(Levels(fabric), ElementsAre(6, 6, 4, 1));
  EXPECT_EQ(routing::DisplayTiers(routing::Graph(fabric)), routing::Tiers(routing::Graph(whole)));
}

TEST(SlurmTreeTest, TiersThatJoinPodsStayHoweverFewCablesTheyHave) {
  FabricBuilder builder;
  const Guid top = builder.AddSwitch("top", 4);
  for (const char* host : {"n1", "n2"}) {
    const Guid leaf = AddLeaf(builder, "leaf", {host});
    const Guid core = builder.AddSwitch("core", 4);
    builder.Connect(core, top);
    for (int i = 0; i < 3; ++i) {
      const Guid spine = builder.AddSwitch("spine", 4);
      builder.Connect(spine, leaf);
      if (i == 0) builder.Connect(spine, core);
    }
  }
  EXPECT_THAT(Levels(builder.Build()), ElementsAre(2, 6, 2, 1, 1));
}

TEST(SlurmTreeTest, AMeshHangsFromItsRoot) {
  const Fabric fabric = Torus(3, 2);
  const SlurmTree tree = TreeOf(fabric, *PlaceHosts(fabric));
  EXPECT_FALSE(tree.has_tiers);
  ASSERT_EQ(tree.switches.size(), 28U);
  EXPECT_EQ(tree.switches.back().switches.size(), 27U);
}

TEST(PlacementTest, TheRailOutlastsAFailureAndOtherNamesJoinIt) {
  FabricBuilder builder;
  AddLeaf(builder, "r0", {"n1 mlx5_0", "n2 mlx5_0", "n3 mlx5_0", "odd HCA-2"});
  AddLeaf(builder, "r1", {"n1 mlx5_1", "n2 mlx5_1", "n3 mlx5_1", "n4 mlx5_1", "odd HCA-1"});
  AddLeaf(builder, "r2", {"n1 mlx5_2", "n2 mlx5_2", "n3 mlx5_2", "n4 mlx5_2"});
  const Fabric fabric = builder.Build();
  const Placement placement = PlaceHosts(fabric).value();
  EXPECT_EQ(placement.rail, "mlx5_0");
  EXPECT_THAT(placement.hosts,
              ElementsAre(Pair(0, Names{"n1", "n2", "n3", "odd"}), Pair(1, Names{"n4"})));
  EXPECT_THAT(placement.off_rail,
              ElementsAre(Pair("HCA-2", Names{"odd"}), Pair("mlx5_1", Names{"n4"})));
  EXPECT_THAT(PlaceHosts(fabric, "MLX5_1:1")->hosts,
              ElementsAre(Pair(1, Names{"n1", "n2", "n3", "n4", "odd"})));
  EXPECT_THAT(std::string(PlaceHosts(fabric, "mlx52").status().message()),
              HasSubstr("did you mean mlx5_2?"));
}

TEST(PlacementTest, AManagersHostDoesNotDrawARackToAnotherRail) {
  FabricBuilder builder;
  AddLeaf(builder, "a0", {"n1 mlx5_0", "n2 mlx5_0"});
  AddLeaf(builder, "a1", {"n1 mlx5_1", "n2 mlx5_1"});
  AddLeaf(builder, "b0", {"odd HCA-1"});
  AddLeaf(builder, "b1", {"odd HCA-2", "odd HCA-3", "odd HCA-4", "boss mlx5_0", "boss mlx5_1"});
  EXPECT_THAT(
      PlaceHosts(builder.Build(), "mlx5_0")->hosts,
      ElementsAre(Pair(0, Names{"n1", "n2"}), Pair(2, Names{"odd"}), Pair(3, Names{"boss"})));
}

TEST(PlacementTest, AFabricWithNoSwitchIsNotBlamedOnItsNames) {
  FabricBuilder pair;
  pair.Connect(pair.AddHost("one"), pair.AddHost("two"));
  for (const Fabric& fabric : {Fabric(), pair.Build()}) {
    EXPECT_THAT(std::string(PlaceHosts(fabric).status().message()),
                HasSubstr("no host is cabled to a switch"));
  }
}

TEST(SlurmBlocksTest, JoinOnlyWithinAPodAndHaveSizesThatSlurmTakes) {
  const auto sizes_of = [](const Fabric& fabric, const std::vector<int>& sizes = {}) {
    const auto blocks = BlocksOf(fabric, *PlaceHosts(fabric), sizes);
    return blocks.ok() ? blocks->sizes : std::vector<int>();
  };
  EXPECT_THAT(sizes_of(FatTree3(8)), ElementsAre(4, 16));
  EXPECT_THAT(sizes_of(FatTree3(6)), ElementsAre(3));  // Three leaves are no power of two.
  const Fabric fabric = FatTree2(4);
  EXPECT_THAT(sizes_of(fabric, {1, 2, 8}), ElementsAre(1, 2, 8));
  for (const std::vector<int>& bad :
       {std::vector{0}, {-2}, {2, 3}, {2, 6}, {2, 8, 4}, {2, 2}, {1, 1 << 16}}) {
    EXPECT_THAT(sizes_of(fabric, bad), ElementsAre());
  }
  EXPECT_THAT(FormatTopology(*BlocksOf(fabric, *PlaceHosts(fabric))),
              testing::MatchesRegex("#[^\n]*\n(BlockName=leaf00[1-4]-[0-9a-f]{16} "
                                    "Nodes=node\\[000[1357]-000[2468]]\n){4}BlockSizes=2\n"));
}

// The blocks of one spine's leaves, which have so many hosts each.
SlurmBlocks BlocksOfLeaves(const std::vector<int>& counts, const std::vector<int>& sizes = {}) {
  FabricBuilder builder;
  const Guid spine = builder.AddSwitch("spine", 16);
  std::string leaf = "a";
  for (const int count : counts) {
    Names hosts(count);
    for (int i = 0; i < count; ++i) hosts[i] = fmt::format("{}{}", leaf, i + 1);
    builder.Connect(spine, AddLeaf(builder, leaf, hosts));
    ++leaf[0];
  }
  const Fabric fabric = builder.Build();
  return BlocksOf(fabric, *PlaceHosts(fabric), sizes).value();
}

TEST(SlurmBlocksTest, ALoginLeafJoinsItsNeighbourAndDoesNotSetTheSize) {
  const SlurmBlocks blocks = BlocksOfLeaves({12, 11, 12, 2});
  EXPECT_THAT(blocks.sizes, ElementsAre(11));
  EXPECT_THAT(blocks.moved_hosts, ElementsAre("d1", "d2"));
  ASSERT_EQ(blocks.blocks.size(), 3U);
  EXPECT_EQ(FormatHostRanges(blocks.blocks[2].hosts), "c[1-12],d[1-2]");

  EXPECT_EQ(BlocksOfLeaves({12, 11, 12, 2}, {12}).blocks.size(), 4U);
  // Many small leaves are a kind of their own.
  const SlurmBlocks mixed = BlocksOfLeaves({12, 12, 12, 12, 4, 4, 4});
  EXPECT_THAT(mixed.sizes, ElementsAre(4));
  EXPECT_EQ(mixed.blocks.size(), 7U);
}

}  // namespace
}  // namespace mapperd::mapctl
