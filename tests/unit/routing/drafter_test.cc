// Splits, restarts, replacements and new hardware, through the real drafter and planner.

#include <random>

#include "core/commit/decide.h"
#include "core/commit/foreign_tables.h"
#include "core/commit/map_problems.h"
#include "core/commit/safe_waves.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/routing/graph.h"
#include "core/routing/repair.h"
#include "core/routing/replacement.h"
#include "core/routing/router.h"
#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/unit/routing/routed_subnet.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using ChangeKind = AdminChange::Kind;

// Switches that have been replaced count as the same switches.
std::uint64_t RoutesMoved(const Map& before, const Map& after) {
  const Map same = WithReplacements(before, FindReplacedSwitches(before.fabric, after.fabric));
  return Compare(same.fabric, same.routing.routes, after.fabric, after.routing.routes).moved;
}

// How many routes between hosts leave through `port`, counting each source switch once.
int RoutesLeaving(const Map& map, PortId port) {
  const Routes& routes = map.routing.routes;
  int count = 0;
  for (std::size_t i = 0; i < routes.columns.size(); ++i) {
    const EndPort& to = *map.fabric.FindEndPort(routes.destinations[i].port);
    count += to.role == EndPort::Role::kHost &&
             (*routes.columns[i])[*map.fabric.RowOf(port.node)] == port.port;
  }
  return count;
}

PortId PortOn(const Fabric& fabric, std::string_view name, int port) {
  return {NodeCalled(fabric, name).guid, static_cast<PortNum>(port)};
}

// The cables that join the `size` switches nearest to `start` to all the others.
std::vector<PortId> CablesAround(const Fabric& fabric, Guid start, std::size_t size) {
  std::vector<Guid> part = {start};
  for (std::size_t i = 0; i < part.size(); ++i) {
    for (const Port& port : fabric.Find(part[i])->ports) {
      if (part.size() < size && port.peer && fabric.RowOf(port.peer->node) &&
          std::ranges::count(part, port.peer->node) == 0) {
        part.push_back(port.peer->node);
      }
    }
  }
  std::vector<PortId> cables = SwitchCables(fabric);
  std::erase_if(cables, [&](PortId cable) {
    return std::ranges::count(part, cable.node) ==
           std::ranges::count(part, fabric.Find(cable)->peer->node);
  });
  return cables;
}

// Shortest paths, each next hop chosen by `seed`. On a torus they have credit loops.
Routes ScatteredShortestPaths(const Fabric& fabric, std::uint64_t seed) {
  const routing::Graph graph(fabric);
  Routes routes = Align({}, fabric);
  const std::vector<routing::Target> targets = routing::TargetsOf(fabric, routes.destinations);
  std::mt19937_64 random(seed);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    Entries entries(graph.rows(), kNoRoute);
    entries[targets[i].row] = targets[i].port;
    for (std::vector<Row> level = {targets[i].row}; !level.empty();) {
      std::map<Row, std::vector<routing::Channel>> choices;
      for (const Row row : level) {
        for (const routing::Channel out : graph.Cables(row)) {
          if (entries[graph.To(out)] == kNoRoute) choices[graph.To(out)].push_back(graph.Back(out));
        }
      }
      level.clear();
      for (const auto& [row, channels] : choices) {
        entries[row] = graph.PortOf(row, channels[random() % channels.size()]);
        level.push_back(row);
      }
    }
    routes.columns[i] = MakeColumn(std::move(entries));
  }
  return routes;
}

void ApplyRandomEvent(RoutedSubnet& subnet, std::mt19937_64& random) {
  const auto pick = [&](const auto& items) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(random() % items.size()));
  };
  const Fabric whole = subnet.whole();
  const Guid node = pick(whole.switches());
  const std::uint64_t kind = random() % 20;
  if (kind < 6) {
    subnet.Cut(pick(SwitchCables(whole)));
  } else if (kind < 8) {
    subnet.Bounce(pick(SwitchCables(whole)));
    subnet.Cut(pick(SwitchCables(whole)));
  } else if (kind < 10) {
    const std::size_t size = 1 + random() % (whole.switches().size() / 2);
    for (const PortId cable : CablesAround(whole, node, size)) subnet.Cut(cable);
  } else if (kind < 14) {
    for (const PortId cable : std::set(subnet.cut())) {
      if (random() % 4 != 0) subnet.Plug(cable);
    }
  } else if (kind == 14 && node != subnet.head_switch()) {
    subnet.PowerOff(node);
  } else if (kind == 15) {
    subnet.Replace(node);
  } else if (kind == 16) {
    subnet.RestartDaemon();
    subnet.PruneHistory();
  } else if (kind == 17) {
    subnet.Update(/*max_waves=*/1);
    subnet.StopSm();
  } else {
    subnet.StartSm();
    subnet.Settle();
  }
  subnet.Update();
  if (subnet.is_sm_up()) {
    EXPECT_TRUE(subnet.HoldsMap());
  }
  if (random() % 2 == 0) subnet.Activate();
}

void RunStorms(const Fabric& whole, std::uint64_t seeds) {
  const RoutedSubnet start(whole);
  for (std::uint64_t seed = 1; seed <= seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    RoutedSubnet subnet(whole);
    for (int event = 0; event < 25; ++event) {
      ApplyRandomEvent(subnet, random);
      EXPECT_EQ(subnet.CountEpochs("took over"), 0);
    }
    subnet.PlugEverything();
    subnet.StartSm();
    subnet.Settle();
    EXPECT_TRUE(subnet.HoldsMap());
    EXPECT_EQ(subnet.CountEpochs("took over"), 0);
    EXPECT_EQ(subnet.stranded(), 0U);
    EXPECT_EQ(RoutesMoved(start.map(), subnet.map()), 0U);
  }
}

TEST(DrafterStormTest, TreesComeHome) {
  RunStorms(FatTree2(8), 6);
  RunStorms(FatTree3(4), 6);
}
TEST(DrafterStormTest, ToriComeHome) { RunStorms(Torus(3, 1), 6); }
TEST(DrafterStormTest, DragonfliesComeHome) { RunStorms(Dragonfly(2), 6); }

TEST(DrafterStormTest, RandomFabricsComeHome) {
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(testing::Message() << "fabric " << seed);
    RunStorms(RandomFabric(seed, 6 + static_cast<int>(seed), 2), 2);
  }
}

TEST(OwnTablesTest, ATreeThatRejoinsWithOtherCablesDownKeepsItsHomes) {
  RoutedSubnet subnet(FatTree3(6));
  const Map first = subnet.map();
  const std::vector<PortId> cables = SwitchCables(first.fabric);
  for (std::size_t i = 0; i < 8; ++i) subnet.Cut(cables[i * 13]);
  subnet.Settle();
  const std::vector<PortId> split = CablesAround(first.fabric, first.routing.order[0], 6);
  for (const PortId cable : split) subnet.Cut(cable);
  subnet.Settle();
  subnet.PlugEverything();
  subnet.Settle();
  EXPECT_EQ(subnet.CountEpochs("took over"), 0);
  EXPECT_EQ(RoutesMoved(first, subnet.map()), 0U);
}

TEST(OwnTablesTest, ARebalanceThatWasNeverInstalledSurvivesRestartsAndPruning) {
  for (const bool prunes : {false, true}) {
    RoutedSubnet subnet(FatTree2(8));
    subnet.SetTables(ScatteredShortestPaths(subnet.whole(), 1));
    subnet.StartSm();
    subnet.Settle();
    ASSERT_EQ(subnet.CountEpochs("took over"), 1);
    const Routes adopted = subnet.map().routing.routes;

    subnet.StopSm();
    subnet.Apply({.kind = ChangeKind::kRebalance, .force = true});
    const Map rebalanced = subnet.map();
    ASSERT_TRUE(SeemsForeign(adopted, rebalanced));
    if (prunes) subnet.PruneHistory();
    subnet.RestartDaemon();
    subnet.StartSm();
    subnet.Settle();
    EXPECT_EQ(subnet.map().routing, rebalanced.routing) << prunes;
    EXPECT_TRUE(subnet.HoldsMap());
  }
}

TEST(OwnTablesTest, AnotherEnginesSafeRoutesAreTakenOverUnmoved) {
  RoutedSubnet subnet(FatTree3(4));
  Map found = subnet.map();
  found.routing.routes = ScatteredShortestPaths(found.fabric, 7);
  subnet.SetTables(found.routing.routes);
  subnet.StartSm();
  subnet.Settle();
  EXPECT_EQ(subnet.CountEpochs("took over"), 1);
  EXPECT_EQ(RoutesMoved(found, subnet.map()), 0U);
}

// OpenSM's minhop does this on a three-level tree.
TEST(OwnTablesTest, AnEngineThatLeavesMostCoresUnusedIsAnotherEngine) {
  const Map own = RoutedMap(FatTree3(8));
  std::vector<Guid> unused;
  for (int core = 1; core <= 16; ++core) {
    if (core % 4 != 1)
      unused.push_back(NodeCalled(own.fabric, fmt::format("core{:03}", core)).guid);
  }
  EXPECT_TRUE(SeemsForeign(Repaired(own, WithoutNodes(own.fabric, unused)).routing.routes, own));
  unused.resize(4);
  EXPECT_FALSE(SeemsForeign(Repaired(own, WithoutNodes(own.fabric, unused)).routing.routes, own));
}

TEST(OwnTablesTest, TablesWithACreditLoopNeverReplaceSafeRoutes) {
  RoutedSubnet subnet(Torus(4, 1));
  const Map first = subnet.map();
  const Routes looping = ScatteredShortestPaths(first.fabric, 3);
  ASSERT_FALSE(Verify(first.fabric, looping).host_credit_loop.empty());
  subnet.SetTables(looping);
  subnet.StartSm();
  subnet.Settle();
  EXPECT_EQ(subnet.map().routing, first.routing);
  EXPECT_TRUE(subnet.HoldsMap());
}

TEST(OwnTablesTest, AnotherDaemonsUncommittedRepairIsKeptUntilItCanGoHome) {
  RoutedSubnet subnet(FatTree2(8));
  const Map first = subnet.map();
  const PortId cable = SwitchCables(first.fabric)[0];
  // That daemon had one link fewer to choose from, and so chose other paths.
  Map cautious = first;
  cautious.holds = {{SwitchCables(first.fabric)[1], 1}};
  const Map provisional = Repaired(cautious, WithoutLinks(first.fabric, std::array{cable}));
  subnet.SetTables(provisional.routing.routes);
  subnet.Cut(cable);
  subnet.RestartDaemon();
  subnet.Settle();
  EXPECT_EQ(RoutesMoved(provisional, subnet.map()), 0U);
  subnet.Plug(cable);
  subnet.Settle();
  EXPECT_EQ(RoutesMoved(first, subnet.map()), 0U);
}

TEST(SafeWavesTest, ALinkInInitDeliversNothingToThePlannerOrTheVerifier) {
  const Fabric whole = FatTree3(4);
  const std::vector<PortId> cables = SwitchCables(whole);
  for (std::size_t i = 0; i < cables.size(); i += 3) {
    SCOPED_TRACE(i);
    RoutedSubnet subnet(whole);
    const Map first = subnet.map();
    subnet.Bounce(cables[i]);
    subnet.Cut(cables[(i * 7 + 5) % cables.size()]);
    subnet.Update();
    EXPECT_TRUE(subnet.HoldsMap());
    if (subnet.map().routing.order != first.routing.order) continue;
    EXPECT_EQ(subnet.paused(), 0U);
    EXPECT_EQ(Compare(first.fabric, first.routing.routes, subnet.map().fabric,
                      subnet.map().routing.routes)
                  .excess,
              0U);
  }
}

TEST(SafeWavesTest, NoRouteMovesFromOneLinkInInitToAnother) {
  RoutedSubnet subnet(FatTree2(4));
  const PortId first = PortOn(subnet.whole(), "leaf002", 3);
  const PortId second = PortOn(subnet.whole(), "leaf002", 4);
  subnet.Cut(second);
  subnet.Settle();
  subnet.Bounce(first);
  subnet.Update();
  subnet.Plug(second);
  subnet.Update();
  EXPECT_EQ(RoutesLeaving(subnet.map(), first), 6);
}

TEST(SafeWavesTest, ThereIsASafePlanFromAnyTables) {
  Verifier verifier;
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Map map = RoutedMap(RandomFabric(seed, 4 + static_cast<int>(seed % 9)));
    Routes from = ScatteredShortestPaths(map.fabric, seed);
    std::mt19937_64 random(seed);
    for (Column& column : from.columns) {
      Entries entries = *column;
      entries[random() % entries.size()] = static_cast<PortNum>(random() % 8);
      if (random() % 2 == 0) column = MakeColumn(std::move(entries));
    }
    const absl::StatusOr<Waves> waves = PlanSafeWaves(verifier, from, map);
    ASSERT_TRUE(waves.ok()) << waves.status();
    EXPECT_EQ(waves->states.back(), map.routing.routes);
    const Waves last_resort = PlanWavesWithPause(map.fabric, from, map.routing);
    EXPECT_EQ(CheckPlan(verifier, from, map, last_resort), absl::OkStatus());
    EXPECT_EQ(last_resort.states.back(), map.routing.routes);
  }
}

TEST(SafeWavesTest, ARebootedSwitchGetsBackRoutesThatWereTakenOverWithALoop) {
  Map map{.mode = Mode::kRoute, .fabric = Torus(4, 1)};
  map.routing = *Adopt(map, ScatteredShortestPaths(map.fabric, 3));
  ASSERT_EQ(map.routing.fit, Routing::Fit::kInherited);
  const Routes from = Align(
      Align(map.routing.routes, map.fabric.switches().subspan(1), map.routing.routes.destinations),
      map.fabric);
  Verifier verifier;
  const absl::StatusOr<Waves> waves = PlanSafeWaves(verifier, from, map);
  ASSERT_TRUE(waves.ok()) << waves.status();
  EXPECT_EQ(waves->paused, 0U);
}

// The routes of a random up/down order, with the homes of `first`.
Map InAnotherOrder(const Map& first, std::uint64_t seed) {
  std::vector<Guid> order = first.routing.order;
  std::ranges::sort(order, {}, [&](Guid node) { return routing::TieBreakHash(seed, Raw(node)); });
  Map map = first;
  map.routing = RouteInOrder(first.fabric, order);
  map.routing = WithHomesOf(map, first);
  return map;
}

TEST(HomesTest, RoutesInAnyOrderFindADropFreeWayHome) {
  int detours = 0;
  for (const Fabric& whole : {Dragonfly(2), Torus(3, 1)}) {
    const Map first = RoutedMap(whole);
    for (std::uint64_t seed = 1; seed <= 4; ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      Map map = InAnotherOrder(first, seed);
      Verifier verifier;
      while (std::optional<HomeStep> step = StepHome(map)) {
        const Routes from = std::exchange(map.routing, step->routing).routes;
        ASSERT_TRUE(verifier.Check(whole, map.routing.routes).Safe());
        ASSERT_EQ(PlanSafeWaves(verifier, from, map).value().paused, 0U);
        ASSERT_LT(detours += step->is_detour, 200);
      }
      EXPECT_EQ(RoutesMoved(first, map), 0U);
    }
  }
  EXPECT_GT(detours, 0);
}

TEST(HomesTest, WithNoDropFreeWayStatusNamesACommandThatRestoresTheFirstRoutes) {
  const Map first = RoutedMap(Dragonfly(2));
  Map map = InAnotherOrder(first, 1);
  map.routing.home_order = map.routing.order;  // Another engine does not tell its order.
  commit::RouteImprover improver(std::chrono::seconds(1));
  while (const auto change = improver.Improve(map, Instant())) map = *change->map;
  EXPECT_EQ(improver.stranded(), RoutesMoved(first, map));
  const std::vector<Problem> problems = ProblemsOfStrandedRoutes(improver.stranded());
  ASSERT_EQ(problems.size(), 1U);
  EXPECT_THAT(problems[0].message, testing::HasSubstr("`mapctl thaw --force`"));

  EXPECT_FALSE(Decide(map, {.kind = ChangeKind::kThaw}, {}, Serially).value().outcome.changed);
  const Map home =
      Decide(map, {.kind = ChangeKind::kThaw, .force = true}, {}, Serially).value().next;
  EXPECT_EQ(RoutesMoved(first, home), 0U);
  EXPECT_TRUE(Verify(home.fabric, home.routing.routes).Safe());
  EXPECT_EQ(CountStrandedRoutes(home), 0U);
}

TEST(ReplacementTest, ANewSpineInheritsTheRoutesAndTheDrainFromItsFirstCableOn) {
  RoutedSubnet subnet(FatTree2(8));
  const Map first = subnet.map();
  const Guid old_spine = NodeCalled(first.fabric, "spine002").guid;
  subnet.Apply({.kind = ChangeKind::kDrain, .nodes = {old_spine}});
  const Map drained = subnet.map();
  subnet.PowerOff(old_spine);
  subnet.Settle();

  const Guid spine = subnet.Replace(old_spine);
  for (int port = 2; port <= 8; ++port) subnet.Cut({spine, static_cast<PortNum>(port)});
  subnet.Settle();
  EXPECT_EQ(subnet.map().fabric.Find(old_spine), nullptr);
  EXPECT_EQ(subnet.map().policy.drained_nodes, std::set{spine});
  EXPECT_EQ(subnet.CountEpochs("switch replaced: spine002"), 1);
  subnet.PlugEverything();
  subnet.Settle();
  EXPECT_EQ(RoutesMoved(drained, subnet.map()), 0U);

  subnet.Apply({.kind = ChangeKind::kUndrain, .nodes = {spine}});
  subnet.Settle();
  EXPECT_EQ(RoutesMoved(first, subnet.map()), 0U);
  EXPECT_EQ(RoutesLeaving(subnet.map(), PortOn(first.fabric, "leaf001", 6)), 7);
}

TEST(ReplacementTest, ADrainedLinkStaysDrainedAndAnyDrainCanBeLifted) {
  RoutedSubnet subnet(FatTree2(8));
  const PortId uplink = PortOn(subnet.whole(), "leaf003", 5);
  subnet.Apply({.kind = ChangeKind::kDrain, .links = {uplink}});
  subnet.Replace(subnet.whole().Find(uplink)->peer->node);
  subnet.Settle();
  EXPECT_TRUE(IsDrained(subnet.map(), uplink));
  subnet.Apply({.kind = ChangeKind::kUndrain, .links = {uplink}});
  EXPECT_EQ(subnet.map().policy, Policy());

  // The second link's cable has been moved since, so the drain names its higher end.
  Map map = subnet.map();
  const PortId gone{Guid{0xdead}, PortNum{3}};
  map.policy = {.drained_links = {gone, uplink}, .drained_nodes = {gone.node}};
  const AdminChange undrain{.kind = ChangeKind::kUndrain,
                            .links = {gone, *map.fabric.Find(uplink)->peer},
                            .nodes = {gone.node}};
  EXPECT_EQ(Decide(map, undrain, {}, Serially).value().next.policy, Policy());
}

TEST(NewCablesTest, ANewSwitchTakesItsShareAndNoOtherRouteMoves) {
  const struct {
    Fabric whole;
    const char* name;
  } kCases[] = {{FatTree2(8), "spine003"}, {FatTree3(6), "core005"}, {FatTree3(6), "spine008"}};
  for (const auto& [whole, name] : kCases) {
    SCOPED_TRACE(name);
    const Guid node = NodeCalled(whole, name).guid;
    RoutedSubnet subnet(whole, {node});
    const Map before = subnet.map();
    subnet.PowerOn(node);
    subnet.Settle();
    const Map& after = subnet.map();
    // The routes that the switch carries are those that its loss would break.
    const auto carried = [&](const Map& map) {
      const Map lost = Repaired(map, WithoutNodes(whole, std::array{node}));
      return Compare(map.fabric, map.routing.routes, lost.fabric, lost.routing.routes).broken;
    };
    const Map fresh = RoutedMap(whole);
    EXPECT_EQ(RoutesMoved(before, after), carried(after));
    EXPECT_NEAR(carried(after), carried(fresh), 0.25 * carried(fresh));
    EXPECT_GT(ScoreBalance(whole, after.routing.routes).random,
              0.95 * ScoreBalance(whole, fresh.routing.routes).random);
    EXPECT_EQ(subnet.paused(), 0U);
  }
}

TEST(NewCablesTest, ANewLeafUsesItsLaterCablesEvenly) {
  const Fabric whole = FatTree3(8);
  const Guid leaf = NodeCalled(whole, "leaf010").guid;
  RoutedSubnet subnet(whole, {leaf}, {{leaf, PortNum{6}}, {leaf, PortNum{7}}, {leaf, PortNum{8}}});
  const Map before = subnet.map();
  subnet.PowerOn(leaf);
  subnet.Settle();
  subnet.PlugEverything();
  subnet.Settle();
  for (int port = 5; port <= 8; ++port) {
    EXPECT_NEAR(RoutesLeaving(subnet.map(), PortOn(whole, "leaf010", port)), 31, 6) << port;
  }
  EXPECT_EQ(RoutesMoved(before, subnet.map()), 0U);
}

TEST(NewCablesTest, ANewCableWaitsForAThawAndItsRoutesAreThenItsOwn) {
  const Fabric whole = FatTree2(8);
  const PortId cable = PortOn(whole, "leaf004", 7);
  RoutedSubnet subnet(whole, {}, {cable});
  subnet.Apply({.kind = ChangeKind::kFreeze});
  subnet.Plug(cable);
  subnet.Settle();
  EXPECT_EQ(RoutesLeaving(subnet.map(), cable), 0);
  subnet.Apply({.kind = ChangeKind::kThaw});
  subnet.Settle();
  const Map spread = subnet.map();
  EXPECT_NEAR(RoutesLeaving(spread, cable), 7, 2);
  subnet.Cut(cable);
  subnet.Settle();
  subnet.Plug(cable);
  subnet.Settle();
  EXPECT_EQ(RoutesMoved(spread, subnet.map()), 0U);
}

TEST(UnhealthyLinksTest, LoseTheirRoutesUnlessTheyAreTheLastPathAndGetThemBack) {
  RoutedSubnet subnet(FatTree2(4));
  const Map first = subnet.map();
  const PortId marked = PortOn(first.fabric, "leaf002", 3);
  const PortId other = PortOn(first.fabric, "leaf002", 4);
  subnet.MarkUnhealthy({*first.fabric.Find(marked)->peer});
  subnet.Settle();
  EXPECT_EQ(RoutesLeaving(subnet.map(), marked), 0);
  EXPECT_EQ(subnet.paused(), 0U);
  const std::vector<Problem> problems = ProblemsOfUnhealthyLinks(subnet.map());
  ASSERT_EQ(problems.size(), 1U);
  EXPECT_EQ(problems[0].subjects, std::vector{SubjectOf(first.fabric, marked)});

  subnet.Cut(other);
  subnet.Settle();
  EXPECT_EQ(RoutesLeaving(subnet.map(), marked), 6);
  subnet.Plug(other);
  subnet.Settle();
  EXPECT_EQ(RoutesLeaving(subnet.map(), marked), 0);

  subnet.MarkUnhealthy({});
  subnet.Settle();
  EXPECT_EQ(RoutesMoved(first, subnet.map()), 0U);
  EXPECT_THAT(ProblemsOfUnhealthyLinks(subnet.map()), testing::IsEmpty());
}

}  // namespace
}  // namespace mapperd::test
