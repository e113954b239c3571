// The soak's own parts: planted faults show that each of its checks can fail.
#include <set>

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "gmock/gmock.h"
#include "tests/soak/judge.h"
#include "tests/soak/runner.h"
#include "tools/sim/faults.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

using testing::HasSubstr;
using testing::Optional;
using Kind = StormEvent::Kind;

ReadBack AsRead(const Map& map) { return {map.fabric, map.routing.routes, true}; }

TEST(StormPlanTest, FollowsFromTheSeedUsesEveryKindOfEventAndEndsHealed) {
  std::set<Kind> kinds;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Storm storm = PlanStorm(seed);
    EXPECT_EQ(storm.bursts, PlanStorm(seed).bursts) << seed;
    std::set<PortId> cut;
    for (const Burst& burst : storm.bursts) {
      for (const StormEvent& event : burst) {
        kinds.insert(event.kind);
        EXPECT_TRUE(event.kind != Kind::kCut || cut.insert(event.at).second) << seed;
        EXPECT_TRUE(event.kind != Kind::kReturn || cut.erase(event.at) == 1) << seed;
      }
    }
    EXPECT_TRUE(cut.empty()) << seed;
  }
  EXPECT_EQ(kinds.size(), Raw(Kind::kStartDaemon) + 1U);
}

TEST(SoakJudgeTest, FindsPlantedFaults) {
  const Map map = RoutedMap(FatTree2(4));
  const ReadBack first = AsRead(map);
  const auto with_entry = [&](std::string_view at, std::string_view host, int port) {
    const Guid to = NodeCalled(map.fabric, host).port(PortNum{1}).guid;
    const Write write{static_cast<std::uint32_t>(*first.routes.IndexOf({to})),
                      *map.fabric.RowOf(NodeCalled(map.fabric, at).guid),
                      static_cast<PortNum>(port)};
    return ReadBack{first.fabric, Apply(first.routes, std::array{write}), true};
  };
  EXPECT_EQ(FindLoop(first), std::nullopt);
  EXPECT_EQ(FindUndelivered(first), std::nullopt);
  EXPECT_THAT(FindLoop(with_entry("leaf001", "node0001", 3)), Optional(HasSubstr("forwarding")));
  EXPECT_NE(FindUndelivered(with_entry("leaf001", "node0008", 255)), std::nullopt);

  const ReadBack by_first_spine = with_entry("leaf001", "node0008", 3);
  const ReadBack by_second_spine = with_entry("leaf001", "node0008", 4);
  EXPECT_THAT(FindUncountedMoves(by_first_spine, by_second_spine, {}),
              Optional(HasSubstr("2 working routes moved")));
  EXPECT_THAT(FindUncountedMoves(first, first, std::array{EpochRecord{.routes = {.moved = 1}}}),
              Optional(HasSubstr("no cable failed")));
  EXPECT_EQ(FindUncountedMoves(first, first, std::array{EpochRecord{.routes = {.moved = 1}}},
                               /*has_cut=*/true),
            std::nullopt);
  EXPECT_NE(FindRoutesNotHome(by_first_spine, by_second_spine, "`mapctl rebalance` would help"),
            std::nullopt);
  EXPECT_EQ(FindRoutesNotHome(by_first_spine, by_second_spine,
                              "2 routes are not home; `mapctl rebalance` moves them"),
            std::nullopt);
}

TEST(SoakJudgeTest, FindsAGroupThatIsCutOrHasALoop) {
  const ReadBack read = AsRead(RoutedMap(FatTree2(4)));
  GroupPorts ports = PortsOfHosts(read.fabric);
  const auto add_spine = [&](std::string_view name) {
    const Node& spine = NodeCalled(read.fabric, name);
    for (std::size_t number = 1; number < spine.ports.size(); ++number) {
      ports.insert({{spine.guid, static_cast<PortNum>(number)}, *spine.ports[number].peer});
    }
  };
  EXPECT_THAT(FindUnsafeGroup(read, ports), Optional(HasSubstr("does not deliver")));
  add_spine("spine001");
  EXPECT_EQ(FindUnsafeGroup(read, ports), std::nullopt);
  add_spine("spine002");
  EXPECT_THAT(FindUnsafeGroup(read, ports), Optional(HasSubstr("credit loop")));
}

TEST(SoakJudgeTest, LeavesOutLinksThatAreNotActive) {
  Site site(FatTree2(4));
  site.BringUp();
  Must(site.opensm().Kill());
  const PortId cable = SwitchCables(site.fabric())[0];
  EXPECT_EQ(FindUndelivered(ReadSwitches(site.simulator(), site.head(), {}).value()), std::nullopt);
  Must(site.simulator().Unlink(cable));
  Must(site.simulator().ReLink(cable));
  const ReadBack read = ReadSwitches(site.simulator(), site.head(), {}).value();
  EXPECT_FALSE(read.is_all_active);
  EXPECT_EQ(Count(read.fabric), Count(WithoutLinks(site.fabric(), std::array{cable})));
}

TEST(SoakTest, AShortStormBreaksNoPromise) {
  Storm storm{"ft2-8", FatTree2(4)};
  const PortId cable = SwitchCables(storm.fabric)[0];
  storm.bursts = {{{Kind::kCut, cable}, {Kind::kKillDaemon}, {Kind::kStartDaemon}},
                  {{Kind::kReturn, cable}}};
  const StormOutcome outcome = RunStorm(storm);
  EXPECT_EQ(outcome.failure, std::nullopt);
  EXPECT_GE(outcome.readings, 3);
  EXPECT_TRUE(outcome.went_home);
}

}  // namespace
}  // namespace mapperd::test
