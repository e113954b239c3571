// Multicast trees, as the router chooses them and as the verifier judges them.

#include "core/routing/multicast.h"

#include "absl/strings/str_join.h"
#include "core/commit/decide.h"
#include "core/commit/map_problems.h"
#include "core/commit/safe_multicast.h"
#include "core/commit/safe_waves.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/routing/repair.h"
#include "core/verify/multicast.h"
#include "gtest/gtest.h"
#include "tests/support/flat_torus.h"
#include "tests/support/ring.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

constexpr PortNum kClockwise{2};  // On a ring, this port leads to the switch with the next row.
constexpr PortNum kAnticlockwise{3};

MulticastReport JudgeTrees(const Fabric& fabric, const Routes& routes,
                           const MulticastTrees& trees) {
  return *Verifier().Check(fabric, routes, trees).multicast;
}

testing::AssertionResult AreTreesSafe(const Fabric& fabric, const Routes& routes,
                                      const MulticastTrees& trees) {
  const MulticastReport report = JudgeTrees(fabric, routes, trees);
  if (report.Safe()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << absl::StrJoin(Describe(fabric, report), "\n");
}

MulticastTrees TreesOf(const Map& map) { return ChooseMulticastTrees(map).trees; }

// Eight copies of the tree on a ring that lacks the cable from switch `last` to the next.
MulticastTrees PathRoundRing(const Fabric& ring, Row last) {
  const auto size = static_cast<Row>(ring.switches().size());
  MulticastTree tree(size);
  for (Row row = 0; row < size; ++row) {
    if (row != last) tree[row] = {(row + 1) % size, kClockwise, kAnticlockwise};
  }
  MulticastTrees trees{.switches = {ring.switches().begin(), ring.switches().end()}};
  trees.trees.fill(tree);
  return trees;
}

// Routes on a ring that take the shorter way, but never pass clockwise through one switch nor
// anticlockwise through another.
Routes RoutesRoundRing(const Fabric& ring, std::optional<Row> no_clockwise,
                       std::optional<Row> no_anticlockwise) {
  const auto size = static_cast<Row>(ring.switches().size());
  Routes routes = Align({}, ring);
  for (std::size_t i = 0; i < routes.columns.size(); ++i) {
    const EndPort& end = *ring.FindEndPort(routes.destinations[i].port);
    Entries entries(size, end.switch_port);
    for (Row row = 0; row < size; ++row) {
      const auto ahead = [&](Row other) { return (other + size - row) % size; };
      const Row hops = ahead(*end.row);
      if (hops == 0) continue;
      const bool clockwise_is_barred =
          no_clockwise && ahead(*no_clockwise) > 0 && ahead(*no_clockwise) < hops;
      const bool other_is_barred = no_anticlockwise && ahead(*no_anticlockwise) > hops;
      entries[row] = other_is_barred || (!clockwise_is_barred && 2 * hops <= size) ? kClockwise
                                                                                   : kAnticlockwise;
    }
    routes.columns[i] = MakeColumn(std::move(entries));
  }
  return routes;
}

bool AnyTreeUses(const MulticastTrees& trees, PortId end) {
  return std::ranges::any_of(trees.trees, [&](const MulticastTree& tree) {
    for (Row row = 0; row < tree.size(); ++row) {
      if (!tree[row].exists()) continue;
      if (end == PortId{trees.switches[row], tree[row].port} ||
          end == PortId{trees.switches[tree[row].parent], tree[row].parent_port}) {
        return true;
      }
    }
    return false;
  });
}

TEST(MulticastVerifierTest, FindsTheThreeTreesOnARingOfFiveThatCloseACreditLoop) {
  const Map map = RoutedMap(RingOfSwitches(5));
  Verifier verifier;
  int unsafe = 0;
  for (Row last = 0; last < 5; ++last) {
    const Report report =
        verifier.Check(map.fabric, map.routing.routes, PathRoundRing(map.fabric, last));
    EXPECT_TRUE(report.Safe()) << "the unicast routes are judged alone";
    if (report.multicast->Safe()) continue;
    ++unsafe;
    EXPECT_EQ(report.multicast->credit_loop.size(), 5U);
    EXPECT_EQ(Describe(map.fabric, report).size(), 1U);
  }
  EXPECT_EQ(unsafe, 3);
}

TEST(MulticastVerifierTest, FindsACreditLoopThatOnlyTwoTreesTogetherClose) {
  const Fabric ring = RingOfSwitches(5);
  const Routes blank = Align({}, ring);
  MulticastTrees trees = PathRoundRing(ring, 0);
  EXPECT_TRUE(AreTreesSafe(ring, blank, trees));
  trees.trees[5] = PathRoundRing(ring, 2).trees[0];
  EXPECT_FALSE(JudgeTrees(ring, blank, trees).credit_loop.empty());
}

TEST(MulticastVerifierTest, FindsALoopAGapAndAnUplinkThatLeadsElsewhere) {
  const Fabric ring = RingOfSwitches(5);
  const auto judge_with = [&](Row row, Uplink uplink) {
    MulticastTrees trees = PathRoundRing(ring, 4);
    trees.trees[3][row] = uplink;
    return JudgeTrees(ring, Align({}, ring), trees);
  };
  EXPECT_TRUE(judge_with(4, {0, kClockwise, kAnticlockwise}).forwarding_loop);
  EXPECT_TRUE(judge_with(2, {}).gap);
  for (const Uplink wrong : {Uplink{4, kClockwise, kAnticlockwise},
                             {3, kClockwise, kClockwise},
                             {99, kClockwise, kAnticlockwise},
                             {3, kNoRoute, kNoRoute}}) {
    EXPECT_TRUE(judge_with(2, wrong).dead_uplink);
  }
}

// What the stories have covered.
struct MulticastCoverage {
  int acyclic = 0;
  int paused = 0;
  int changes = 0;
};

void CheckMulticastOfChange(const Map& before, const Map& after, MulticastCoverage& coverage) {
  Verifier verifier;
  const Report report = CheckMap(verifier, after);
  EXPECT_TRUE(report.Safe() && report.multicast->Safe())
      << absl::StrJoin(Describe(after.fabric, report), "\n");

  const Routes from = Align(before.routing.routes, after.fabric);
  const absl::StatusOr<Waves> waves = PlanSafeWaves(verifier, from, after);
  ASSERT_EQ(waves.status(), absl::OkStatus());
  const MulticastPlan& plan = waves->multicast;
  EXPECT_EQ(*plan.ForWave(/*is_last=*/true).trees, TreesOf(after));
  if (plan.pauses) {
    // A switch or a link that returns may bring entries from the time of another order.
    EXPECT_TRUE(before.routing.order != after.routing.order ||
                Count(after.fabric).links > Count(before.fabric).links ||
                before.routing.fit != Routing::Fit::kUpDown ||
                after.routing.fit != Routing::Fit::kUpDown);
  } else {
    EXPECT_TRUE(AreTreesSafe(after.fabric, from, *plan.trees));
    for (const Routes& state : waves->states) {
      EXPECT_TRUE(AreTreesSafe(after.fabric, state, *plan.trees));
    }
  }

  // A plug-in with no daemon knows only the routes.
  const ChosenTrees fitted =
      FitMulticastTrees({.fabric = after.fabric, .routing = {.routes = after.routing.routes}}, {});
  EXPECT_EQ(fitted.is_safe, JudgeTrees(after.fabric, after.routing.routes, fitted.trees).Safe());
  EXPECT_TRUE(fitted.is_safe || after.routing.fit != Routing::Fit::kUpDown);

  ++coverage.changes;
  coverage.paused += plan.pauses;
  coverage.acyclic += after.routing.fit == Routing::Fit::kAcyclic;
}

TEST(MulticastTreesTest, StaySafeAndCompleteThroughFaultsAndRepairs) {
  MulticastCoverage coverage;
  for (std::uint64_t seed = 0; seed < 28 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Fabric whole = seed % 7 == 0   ? FatTree2(6)
                         : seed % 7 == 1 ? FatTree3(4)
                         : seed % 7 == 2 ? RingOfSwitches(5 + static_cast<int>(seed % 4))
                         : seed % 7 == 3 ? FlatTorus(4, 4)
                         : seed % 7 == 4 ? Torus(3, 1)
                         : seed % 7 == 5 ? Dragonfly(1 + static_cast<int>(seed == 5))
                                         : RandomFabric(seed, 12);
    Map map = RoutedMap(whole);
    CheckMulticastOfChange({}, map, coverage);
    Faults faults(whole, seed);
    for (int step = 0; step < 10; ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      const Fabric seen = step == 3                          ? faults.Add(map.routing.order[0])
                          : faults.count() > faults.Below(5) ? faults.RepairAny()
                                                             : faults.AddAny();
      const Map repaired = Repaired(map, seen);
      CheckMulticastOfChange(std::exchange(map, repaired), repaired, coverage);
      if (std::optional<Routing> home = ReturnToHomeRoutes(repaired)) {
        map.routing = *std::move(home);
        CheckMulticastOfChange(repaired, map, coverage);
      }
    }
  }
  EXPECT_GT(coverage.acyclic, 0);
  EXPECT_GT(coverage.paused, 0);
  std::cout << "of " << coverage.changes << " maps, " << coverage.acyclic
            << " followed no order, and " << coverage.paused << " paused multicast\n";
}

TEST(MulticastTreesTest, SpanEachPartOfASplitFabric) {
  const Fabric whole = RingOfSwitches(8);
  const Map map = Repaired(
      RoutedMap(whole), WithoutLinks(whole, std::array{PortId{whole.switches()[1], kClockwise},
                                                       PortId{whole.switches()[5], kClockwise}}));
  const MulticastTrees trees = TreesOf(map);
  EXPECT_TRUE(AreTreesSafe(map.fabric, map.routing.routes, trees));
  EXPECT_EQ(std::ranges::count_if(trees.trees[0], &Uplink::exists), 6);
}

TEST(MulticastTreesTest, EachTreeOfAFatTreeGathersAtItsOwnTopSwitch) {
  for (const auto& [fabric, height] : {std::pair(FatTree2(16), 1), {FatTree3(6), 2}}) {
    const Map map = RoutedMap(fabric);
    const Row last_leaf = *fabric.end_ports().back().row;
    ASSERT_NE(last_leaf, fabric.RowOf(map.routing.order[0]));
    const MulticastTrees trees = TreesOf(map);
    std::set<Row> tops;
    for (const MulticastTree& tree : trees.trees) {
      Row top = last_leaf;
      for (int hop = 0; hop < height; ++hop) top = tree[top].parent;
      tops.insert(top);
      // Every leaf is as near to that switch in the tree as it is in the fabric.
      std::vector<int> hops(tree.size(), 99);
      hops[top] = 0;
      for (int round = 0; round < height; ++round) {
        for (Row row = 0; row < tree.size(); ++row) {
          if (!tree[row].exists()) continue;
          hops[row] = std::min(hops[row], hops[tree[row].parent] + 1);
          hops[tree[row].parent] = std::min(hops[tree[row].parent], hops[row] + 1);
        }
      }
      for (const EndPort& end : fabric.end_ports()) {
        EXPECT_TRUE(end.role != EndPort::Role::kHost || hops[*end.row] == height);
      }
    }
    EXPECT_EQ(tops.size(), kMulticastTrees);
  }
}

TEST(MulticastTreesTest, ARebootMovesNoUplinkAndACutOnlyThoseOnTheCable) {
  for (const Fabric& whole : {FatTree3(4), FlatTorus(4, 4)}) {
    const Map first = RoutedMap(whole);
    const MulticastTrees before = TreesOf(first);
    for (const Node& node : whole.nodes()) {
      if (node.IsSwitch()) continue;
      EXPECT_EQ(TreesOf(Repaired(first, WithoutNodes(whole, std::array{node.guid}))), before);
    }
    int moved = 0;
    for (const PortId cable : SwitchCables(whole)) {
      const Map cut = Repaired(first, WithoutLinks(whole, std::array{cable}));
      if (cut.routing.order != first.routing.order) continue;
      const MulticastTrees after = TreesOf(cut);
      for (std::size_t i = 0; i < kMulticastTrees; ++i) {
        for (Row row = 0; row < before.switches.size(); ++row) {
          if (after.trees[i][row] == before.trees[i][row]) continue;
          ++moved;
          EXPECT_FALSE(cut.fabric.SwitchAt(row).port(before.trees[i][row].port).LinkIsUp());
        }
      }
    }
    EXPECT_GT(moved, 0);
  }
}

TEST(MulticastTreesTest, AvoidADrainedLinkUnlessThereIsNoOtherPath) {
  for (const Fabric& whole : {FatTree2(6), FlatTorus(4, 4), RingOfSwitches(5)}) {
    const Map first = RoutedMap(whole);
    for (const PortId cable : SwitchCables(whole)) {
      Map drained = first;
      drained.policy.drained_links = {cable};
      drained.routing = Repair(first, drained);
      EXPECT_FALSE(AnyTreeUses(TreesOf(drained), cable));
      EXPECT_TRUE(AreTreesSafe(whole, drained.routing.routes, TreesOf(drained)));
      const Map unexplained{.fabric = whole, .routing = {.routes = drained.routing.routes}};
      EXPECT_FALSE(AnyTreeUses(FitMulticastTrees(unexplained, TreesOf(first)).trees, cable));
    }
  }
  const Fabric ring = RingOfSwitches(5);
  const PortId drained_link{ring.switches()[0], kClockwise};
  Map map = RoutedMap(ring);
  map.policy.drained_links = {drained_link};
  map = Repaired(map, WithoutLinks(ring, std::array{PortId{ring.switches()[2], kClockwise}}));
  EXPECT_TRUE(AnyTreeUses(TreesOf(map), drained_link));
  EXPECT_TRUE(AreTreesSafe(map.fabric, map.routing.routes, TreesOf(map)));
}

TEST(MulticastTreesTest, AvoidALinkInHoldDown) {
  Map map = RoutedMap(FatTree2(6));
  const PortId link = SwitchCables(map.fabric).back();
  ASSERT_TRUE(AnyTreeUses(TreesOf(map), link));
  map.holds = {{.link = link}};
  EXPECT_FALSE(AnyTreeUses(TreesOf(map), link));
  EXPECT_TRUE(AreTreesSafe(map.fabric, map.routing.routes, TreesOf(map)));
}

TEST(MulticastTreesTest, AreFittedToAnotherEnginesRoutes) {
  Map map = RoutedMap(RingOfSwitches(6));
  for (Row barred = 0; barred < 6; ++barred) {
    map.routing = *Adopt(map, RoutesRoundRing(map.fabric, barred, (barred + 1) % 6));
    EXPECT_NE(map.routing.fit, Routing::Fit::kInherited);
    EXPECT_TRUE(AreTreesSafe(map.fabric, map.routing.routes, TreesOf(map)));
  }
}

TEST(MulticastTreesTest, StayCompleteWithInheritedRoutesThatHaveACreditLoop) {
  Map map = RoutedMap(RingOfSwitches(5));
  map.routing = *Adopt(map, RoutesRoundRing(map.fabric, std::nullopt, std::nullopt));
  ASSERT_EQ(map.routing.fit, Routing::Fit::kInherited);
  EXPECT_TRUE(AreTreesSafe(map.fabric, map.routing.routes, TreesOf(map)));
}

TEST(MulticastTreesTest, ACreditLoopThroughMulticastIsAProblem) {
  const Map map = RoutedMap(RingOfSwitches(5));
  for (Row last = 0; last < 5; ++last) {
    const Report report =
        Verifier().Check(map.fabric, map.routing.routes, PathRoundRing(map.fabric, last));
    EXPECT_EQ(
        std::ranges::count(ProblemsOfRoutes(map, report), ProblemKind::kCreditLoop, &Problem::kind),
        report.multicast->Safe() ? 0 : 1);
  }
}

}  // namespace
}  // namespace mapperd::test
