// Seeded stories of faults and repairs, with promises 1 to 3 checked at every epoch.

#include "absl/strings/str_join.h"
#include "core/commit/decide.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/routing/repair.h"
#include "core/routing/router.h"
#include "core/routing/waves.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "gtest/gtest.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

// What one change of map did to the hosts.
struct Effect {
  Disturbance routes;
  std::uint64_t paused = 0;
};

Effect CheckChange(const Map& before, const Map& after) {
  const Routes from = Align(before.routing.routes, after.fabric);
  const Waves waves = PlanWaves(after.fabric, from, after.routing);
  std::vector<std::vector<Write>> writes;
  writes.reserve(waves.states.size());
  for (std::size_t i = 0; i < waves.states.size(); ++i) {
    writes.push_back(Difference(i == 0 ? from : waves.states[i - 1], waves.states[i]));
  }
  const Transition transition = *Verifier().CheckWaves(after.fabric, from, writes);
  EXPECT_EQ(transition.routes, after.routing.routes);
  EXPECT_TRUE(transition.report.Safe())
      << absl::StrJoin(Describe(after.fabric, transition.report), "\n");
  EXPECT_TRUE(waves.paused > 0 ? transition.AddsNoLoop() : transition.Safe())
      << absl::StrJoin(Describe(after.fabric, transition), "\n");
  return {Compare(before.fabric, before.routing.routes, after.fabric, after.routing.routes),
          waves.paused};
}

// Repairs, and then sends routes home. Returns the effect of the repair.
Effect Advance(Map& map, const Fabric& seen) {
  const Map repaired = Repaired(map, seen);
  const Effect effect = CheckChange(map, repaired);
  map = repaired;
  if (std::optional<Routing> home = ReturnToHomeRoutes(repaired)) {
    map.routing = *std::move(home);
    EXPECT_EQ(CheckChange(repaired, map).paused, 0U);
  }
  return effect;
}

bool HasFirstHostRoutes(const Map& first, const Map& map) {
  return Compare(first.fabric, first.routing.routes, map.fabric, map.routing.routes).moved == 0;
}

// Whether every two leaves that are present still have a path that goes up the tiers, then down.
bool KeepsUpThenDownPaths(const Fabric& fabric) {
  const auto tier = [](const Node& node) {
    return std::string_view("lsc").find(node.description[0]);
  };
  std::vector<std::set<Guid>> above;
  for (const Node& leaf : fabric.nodes()) {
    if (!leaf.IsSwitch() || tier(leaf) != 0) continue;
    std::vector<const Node*> reached = {&leaf};
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const Port& port : reached[i]->ports) {
        const Node* next = port.LinkIsUp() ? fabric.Find(port.peer->node) : nullptr;
        if (next && next->IsSwitch() && tier(*next) > tier(*reached[i])) reached.push_back(next);
      }
    }
    std::set<Guid>& mine = above.emplace_back();
    for (const Node* node : reached) mine.insert(node->guid);
    for (const std::set<Guid>& other : above) {
      if (std::ranges::none_of(other, [&](Guid guid) { return mine.contains(guid); })) return false;
    }
  }
  return true;
}

TEST(PromisesTest, RandomFabricsStaySafeThroughFaultsAndRepairs) {
  int epochs = 0;
  int with_exceptions = 0;
  for (std::uint64_t seed = 1; seed <= 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Fabric whole = RandomFabric(seed, 3 + static_cast<int>(seed % 14));
    Map map = RoutedMap(whole);
    CheckChange({}, map);
    Faults faults(whole, seed);
    for (int step = 0; step < 12; ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      const Fabric seen = step == 3                          ? faults.Add(map.routing.order[0])
                          : faults.count() > faults.Below(4) ? faults.RepairAny()
                                                             : faults.AddAny();
      const std::vector<Guid> order = map.routing.order;
      const bool was_ordered = map.routing.fit == Routing::Fit::kUpDown;
      const Map repaired = Repaired(map, seen);
      const Effect effect = Advance(map, seen);
      // Only a change of order can force an exception, and only an exception can pause a route.
      if (was_ordered && repaired.routing.order == order) {
        EXPECT_EQ(effect.routes.excess, 0U);
      }
      if (effect.routes.excess == 0) {
        EXPECT_EQ(effect.paused, 0U);
      }
      ++epochs;
      with_exceptions += effect.routes.excess > 0;
    }
  }
  EXPECT_LT(with_exceptions, epochs / 20);
  std::cout << with_exceptions << " of " << epochs << " epochs moved a working route\n";
}

TEST(PromisesTest, OnFatTreesOnlyBrokenRoutesMoveAndAllComeHome) {
  int whole_stories = 0;
  for (std::uint64_t seed = 1; seed <= 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Fabric whole = seed % 3 == 0 ? FatTree2(8) : FatTree3(seed % 3 == 1 ? 6 : 8);
    const Map first = RoutedMap(whole);
    Map map = first;
    Faults faults(whole, seed);
    bool is_tree = true;
    for (int step = 0; step < 14 || faults.count() > 0; ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      const Node& root = *whole.Find(map.routing.order[0]);
      const PortId root_uplink{root.guid, static_cast<PortNum>(root.ports.size() - 1)};
      const bool mends = step >= 14 || faults.count() > faults.Below(6);
      const Fabric seen = step == 2   ? faults.Add(root_uplink)
                          : step == 7 ? faults.Add(root.guid)
                          : mends     ? faults.RepairAny()
                                      : faults.AddAny();
      is_tree &= KeepsUpThenDownPaths(seen);
      const Effect effect = Advance(map, seen);
      if (!is_tree) continue;
      EXPECT_EQ(effect.routes.moved, effect.routes.broken);
      EXPECT_EQ(effect.routes.excess, 0U);
      EXPECT_EQ(effect.paused, 0U);
    }
    EXPECT_TRUE(!is_tree || HasFirstHostRoutes(first, map));
    whole_stories += is_tree;
  }
  EXPECT_GE(whole_stories, 20);
}

TEST(PromisesTest, TheFastRepairChangesWhatAFullCheckWould) {
  for (std::uint64_t seed = 1; seed <= 60; ++seed) {
    const Fabric whole = RandomFabric(seed, 4 + static_cast<int>(seed % 12));
    Faults faults(whole, seed);
    const Map before = Repaired(RoutedMap(whole), faults.AddAny());
    const Map fast = Repaired(before, faults.AddAny());

    Map full = fast;
    full.routing = AdoptRoutes(fast, before.routing);
    ASSERT_EQ(Compare(before.fabric, before.routing.routes, fast.fabric, fast.routing.routes),
              Compare(before.fabric, before.routing.routes, full.fabric, full.routing.routes))
        << "seed " << seed;
    ASSERT_EQ(AdoptRoutes(fast, fast.routing).routes, fast.routing.routes) << "seed " << seed;
  }
}

TEST(RebalanceSwitchesTest, KeepsSharingTheColumnsThatDoNotChange) {
  const Map map = RoutedMap(FatTree3(6));
  const std::vector<Column>& before = map.routing.routes.columns;
  const Routing after = RebalanceSwitches(map, {map.fabric.switches().back()});
  int unchanged = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (!SameColumn(after.routes.columns[i], before[i])) continue;
    ++unchanged;
    EXPECT_EQ(after.routes.columns[i], before[i]) << i;
    EXPECT_EQ(after.homes[i], before[i]) << i;
  }
  EXPECT_GT(unchanged, 0);
}

TEST(PromisesTest, AHostsRebootChangesNoEntry) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const Fabric whole = RandomFabric(seed, 8);
    const Map first = RoutedMap(whole);
    for (const Node& node : whole.nodes()) {
      if (node.IsSwitch()) continue;
      const Map away = Repaired(first, WithoutNodes(whole, std::array{node.guid}));
      ASSERT_TRUE(away.fabric.Find(node.guid)->absent_since) << "seed " << seed;
      ASSERT_EQ(away.routing, first.routing) << "seed " << seed;
      ASSERT_EQ(Repaired(away, whole).routing, first.routing) << "seed " << seed;
    }
  }
}

TEST(PromisesTest, AnyLeafsRebootChangesNoOtherHostsRoute) {
  const Fabric whole = FatTree3(6);
  const Map first = RoutedMap(whole);
  for (const Node& leaf : whole.nodes()) {
    if (!leaf.description.starts_with("leaf")) continue;
    SCOPED_TRACE(leaf.description);
    Map map = first;
    EXPECT_EQ(Advance(map, WithoutNodes(whole, std::array{leaf.guid})).routes.moved, 0U);
    EXPECT_EQ(Advance(map, whole).routes.moved, 0U);
    EXPECT_TRUE(HasFirstHostRoutes(first, map));
  }
}

// Writes each wave's blocks one at a time, in a random order, and checks the tables after each with
// the plain verifier, which knows nothing of waves. Returns how many of those states were unsafe.
int CountUnsafeStates(const Fabric& fabric, Routes now, const std::vector<Routes>& waves,
                      std::mt19937_64& random, bool may_drop = false) {
  constexpr int kSmallBlock = 4;  // So that even these fabrics' tables have several.
  const Routes start = now;
  const std::vector<Lid> lids = LidsOf(fabric, now.destinations);
  int unsafe = 0;
  for (const Routes& wave : waves) {
    std::map<std::pair<Row, int>, std::vector<Write>> by_block;
    for (const Write& write : Difference(now, wave)) {
      by_block[{write.row, Raw(lids[write.column]) / kSmallBlock}].push_back(write);
    }
    while (!by_block.empty()) {
      const auto block = std::next(by_block.begin(), static_cast<int>(random() % by_block.size()));
      now = Apply(now, by_block.extract(block).mapped());
      const Report report = Verify(fabric, now);
      // Seen backwards, a route that worked at the start and does not now is "broken".
      const bool drops = Compare(fabric, now, fabric, start).broken > 0;
      unsafe +=
          (drops && !may_drop) || report.looping_destinations > 0 || !report.credit_loop.empty();
    }
  }
  return unsafe;
}

TEST(WavesTest, EveryStateOnTheWayIsSafeButNotWithTheWavesMerged) {
  int changes = 0;
  int unsafe_when_merged = 0;
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    const Fabric whole =
        seed % 8 == 0 ? FatTree3(4) : RandomFabric(seed, 5 + static_cast<int>(seed % 6), 2);
    const Map first = RoutedMap(whole);
    Faults faults(whole, seed);
    const Map broken = Repaired(first, faults.AddAny());
    Map rebalanced = broken;
    rebalanced.routing = AdoptRoutes(broken, RouteFabric(broken.fabric));
    const Map healed = Repaired(rebalanced, whole);
    Map reordered = healed;
    reordered.routing = first.routing;
    for (const auto& [from, to] : {std::pair(&first, &broken),
                                   {&broken, &rebalanced},
                                   {&rebalanced, &healed},
                                   {&healed, &reordered}}) {
      const Routes start = Align(from->routing.routes, to->fabric);
      const Waves waves = PlanWaves(to->fabric, start, to->routing);
      if (waves.states.empty()) continue;
      ++changes;
      EXPECT_EQ(CountUnsafeStates(to->fabric, start, waves.states, random, waves.paused > 0), 0);
      unsafe_when_merged += CountUnsafeStates(to->fabric, start, {to->routing.routes}, random) > 0;
    }
  }
  EXPECT_GT(changes, 60);
  EXPECT_GT(unsafe_when_merged, 0);
  std::cout << unsafe_when_merged << " of " << changes << " changes are unsafe in one wave\n";
}

}  // namespace
}  // namespace mapperd::test
