#include "core/install/install_plan.h"

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/install/unconfirmed_writes.h"
#include "gmock/gmock.h"
#include "tools/sim/faults.h"

namespace mapperd::install {
namespace {

std::uint64_t UnreachableHosts(const Map& map, const Routes& routes) {
  return Verify(map.fabric, routes).hosts.unreachable;
}

std::vector<std::vector<Write>> WritesOf(const Routes& from, std::span<const Routes> states) {
  std::vector<std::vector<Write>> waves;
  const Routes* before = &from;
  for (const Routes& state : states) {
    waves.push_back(Difference(*std::exchange(before, &state), state));
  }
  return waves;
}

// One switch fails in the first wave of a repair, so its writes may or may not have landed.
TEST(InstallPlanTest, APlanWithoutOneSwitchIsSafeWhateverThatSwitchHolds) {
  int advanced = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const Fabric whole = seed % 2 == 0 ? FatTree3(4) : RandomFabric(seed, 10, 2);
    const Map before = test::RoutedMap(whole);
    test::Faults faults(whole, seed);
    faults.AddAny();
    const auto map = std::make_shared<const Map>(test::Repaired(before, faults.AddAny()));
    Verifier verifier;
    PlanInputs inputs{.map = map, .from = Align(before.routing.routes, map->fabric)};
    const Plan complete = PlanInstall(verifier, inputs);
    if (complete.waves.states.empty() || complete.waves.paused > 0) continue;

    inputs.unconfirmed = Difference(inputs.from, complete.waves.states[0]);
    const Row stuck = inputs.unconfirmed[faults.Below(inputs.unconfirmed.size())].row;
    std::erase_if(inputs.unconfirmed, [&](const Write& write) { return write.row != stuck; });
    inputs.skipped = {map->fabric.switches()[stuck]};
    const Plan partial = PlanInstall(verifier, inputs);

    if (partial.waves.states.empty()) continue;
    const std::vector<std::vector<Write>> waves = WritesOf(inputs.from, partial.waves.states);
    for (const std::vector<Write>& wave : waves) {
      EXPECT_EQ(std::ranges::count(wave, stuck, &Write::row), 0);
    }
    for (const Routes& from : {inputs.from, Apply(inputs.from, inputs.unconfirmed)}) {
      EXPECT_TRUE(Verifier().CheckWaves(map->fabric, from, waves).value().Safe());
    }
    advanced +=
        UnreachableHosts(*map, partial.waves.states.back()) < UnreachableHosts(*map, inputs.from);
  }
  EXPECT_GT(advanced, 20);
}

TEST(InstallPlanTest, OfAPlanThatWouldDropPacketsOnlyTheSafePartIsKept) {
  const Fabric whole = FatTree2(4);
  const Map before = test::RoutedMap(whole);
  const auto map = std::make_shared<const Map>(
      test::Repaired(before, WithoutLinks(whole, std::array{test::SwitchCables(whole).back()})));
  const PlanInputs inputs{.map = map, .from = before.routing.routes};
  std::vector<Routes> states = PlanWaves(map->fabric, inputs.from, map->routing).states;
  states.insert(states.begin(), Align({}, map->fabric));  // Blanks every entry first.

  Verifier verifier;
  const std::vector<Routes> safe = SafePartOf(verifier, inputs, states);
  ASSERT_FALSE(safe.empty());
  EXPECT_TRUE(
      Verifier().CheckWaves(map->fabric, inputs.from, WritesOf(inputs.from, safe)).value().Safe());
  EXPECT_EQ(UnreachableHosts(*map, safe.back()), 0U);
}

TEST(UnconfirmedWritesTest, AnEntryGetsTheValueThatWasSentUnlessTheHeldOneIsBetter) {
  const Fabric whole = FatTree2(4);
  const Routes held = test::RoutedMap(whole).routing.routes;
  const Guid leaf = test::NodeCalled(whole, "leaf001").guid;
  const Row row = *whole.RowOf(leaf);
  const auto column = static_cast<std::uint32_t>(held.columns.size() - 1);  // A host of leaf004.
  const PortNum other_uplink = (*held.columns[column])[row] == PortNum{3} ? PortNum{4} : PortNum{3};
  const Routes sent = Apply(held, std::array{Write{column, row, other_uplink}});

  UnconfirmedWrites unconfirmed;
  unconfirmed.Add(sent, held, std::array{leaf});
  Map map{.fabric = whole, .routing = {.routes = sent}};
  EXPECT_EQ(unconfirmed.Resolve(map, held, held, {}), sent);
  EXPECT_EQ(unconfirmed.Resolve(map, held, held, {leaf}), held) << "the switch is skipped";
  EXPECT_EQ(unconfirmed.Resolve({.fabric = whole, .routing = {.routes = held}}, held, held, {}),
            held)
      << "a later map has the held value";
  map.fabric = WithoutLinks(whole, std::array{PortId{leaf, other_uplink}});
  EXPECT_EQ(unconfirmed.Resolve(map, held, held, {}), held) << "only the held value delivers";
}

}  // namespace
}  // namespace mapperd::install
