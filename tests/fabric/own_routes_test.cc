// The routes stay mapperd's own, and come home, through splits, storms and replacements. Everything
// is judged from the tables that are read back from the switches.

#include "core/fabric/paths.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

class OwnRoutesTest : public SiteTest {
 protected:
  Map ReadBack() {
    Map map{.fabric = Must(sim().ReadFabric(site().head()))};
    map.routing.routes = RoutesFromTables(map.fabric, Must(sim().ReadTables(site().head())));
    return map;
  }

  void Unplug(std::span<const PortId> cables) {
    for (const PortId cable : cables) Must(sim().Unlink(cable));
    cut_.insert(cut_.end(), cables.begin(), cables.end());
    const Guid head = whole().Find(site().head())->port(PortNum{1}).guid;
    site().Settle(ReachableFrom(WithoutLinks(whole(), cut_), head));
  }

  void ExpectFirstRoutesOnceHealed(const Map& first) {
    for (const PortId cable : std::exchange(cut_, {})) Must(sim().ReLink(cable));
    site().Settle(whole());
    const Map found = ReadBack();
    EXPECT_TRUE(Verify(found.fabric, found.routing.routes).Safe());
    EXPECT_EQ(Compare(first, found), Disturbance());
    EXPECT_THAT(Mapctl({"history"}), Not(HasSubstr("took over")));
  }

  // How many of the routes to hosts leave through `port`.
  static int RoutesLeaving(const Map& map, PortId port) {
    const Routes& routes = map.routing.routes;
    return static_cast<int>(
        std::ranges::count_if(HostsInLeafOrder(map.fabric), [&](const EndPort* host) {
          return (*routes.columns[*routes.IndexOf({host->guid})])[*map.fabric.RowOf(port.node)] ==
                 port.port;
        }));
  }

  std::vector<PortId> cut_;
};

TEST_F(OwnRoutesTest, APodThatWasSplitOffRejoinsWithItsHomes) {
  const Map first = Make(FatTree3(4)).BringUp();
  Unplug(std::array{At("leaf003", 3), At("leaf004", 4), At("leaf005", 3)});
  Unplug(std::array{At("spine003", 3), At("spine003", 4), At("spine004", 3), At("spine004", 4)});
  for (const PortId cable : std::span(cut_).first(3)) Must(sim().ReLink(cable));
  cut_.erase(cut_.begin(), cut_.begin() + 3);
  Unplug({});
  ExpectFirstRoutesOnceHealed(first);
}

TEST_F(OwnRoutesTest, TablesOfAnEpochThatHasBeenPrunedAreStillOwn) {
  Make(FatTree2(8));
  site().StartDaemon("mode = 'route'\nhold_down = '300ms'\nhistory_epochs = 3\n");
  site().StartOpenSm();
  const Map first = site().Settle(whole());
  Mapctl({"drain", "switch", "spine002", "--wait"});
  Must(site().opensm().Kill());
  WaitForProblem("start OpenSM");
  Mapctl({"undrain", "switch", "spine002"});
  for (int i = 0; i < 6; ++i) Mapctl({i % 2 == 0 ? "freeze" : "thaw"});
  site().WaitFor("pruning", [&] { return site().History().size() == 3; });
  site().StartOpenSm();
  ExpectFirstRoutesOnceHealed(first);
}

// After some of these cuts, the routes can go home only if some of them take a detour first.
TEST_F(OwnRoutesTest, ADragonflyComesHomeFromAnotherOrder) {
  const Map first = Make(Dragonfly(1)).BringUp();
  const auto routes_away = [&] { return Compare(first, site().ActiveMap()).moved; };
  for (const PortId cable : SwitchCables(whole())) {
    Unplug(std::array{cable});
    Must(sim().ReLink(cable));
    cut_.clear();
    site().WaitForMap("the hold-down to end", [&](const Map& map) {
      return Count(map.fabric) == Count(whole()) && std::ranges::none_of(map.holds, &Hold::held);
    });
    ASSERT_TRUE(WaitWhileEpochsAdvance([&] { return routes_away() == 0; }))
        << routes_away() << " routes are not home. Problems: " << site().Status()->problems;
  }
  ExpectFirstRoutesOnceHealed(first);
}

TEST_F(OwnRoutesTest, ACutIsRepairedWhileAnotherLinkWaitsInInit) {
  Make(FatTree3(4));
  site().StartDaemon();
  site().StartOpenSm(std::string(kWithPlugin) + "sweep_on_trap FALSE\nsweep_interval 0\n");
  site().Settle(whole());
  // leaf005's routes leave the link in Init for spine006, whose own entries the cut has broken.
  // The daemon is away meanwhile, so that one repair covers both.
  const PortId bounced = At("leaf005", 3);
  const PortId cut = At("spine006", 3);
  ASSERT_EQ(site().daemon().Stop(), 0);
  Must(sim().Unlink(bounced));
  Must(sim().ReLink(bounced));
  Must(sim().Unlink(cut));
  const Fabric active = WithoutLinks(whole(), std::array{bounced, cut});
  const auto dead_pairs = [&] {
    return Verify(active, Align(ReadBack().routing.routes, active)).hosts.unreachable;
  };
  ASSERT_GT(dead_pairs(), 0U);
  site().StartDaemon();
  EXPECT_TRUE(WaitWhileEpochsAdvance([&] { return dead_pairs() == 0; }))
      << dead_pairs() << " pairs are dead: " << site().Status()->problems;
  EXPECT_THAT(site().DaemonLog(), Not(HasSubstr("rejects")));
}

TEST_F(OwnRoutesTest, AReplacedSpineInheritsItsDrainAndItsRoutes) {
  const Map first = Make(FatTree2(8)).BringUp();
  const Guid old_spine = Named("spine002");
  const Guid new_spine{0x0002c90300abcd00};
  Mapctl({"drain", "switch", "spine002", "--wait"});
  Must(sim().Clear(old_spine));
  site().Settle(Without(old_spine));
  Must(sim().SetGuid(old_spine, new_spine));
  Must(sim().ReLink(old_spine));
  EXPECT_EQ(site().Settle(whole()).policy.drained_nodes, std::set{new_spine});
  EXPECT_EQ(RoutesLeaving(ReadBack(), At("leaf001", 6)), 0);

  Mapctl({"undrain", "switch", ToString(new_spine), "--wait"});
  site().Settle(whole());
  const Map found = ReadBack();
  for (int port = 5; port <= 8; ++port) {
    EXPECT_EQ(RoutesLeaving(found, At("leaf001", port)), RoutesLeaving(first, At("leaf001", port)));
  }
}

TEST_F(OwnRoutesTest, ALinkThatOpenSmMarksUnhealthyLosesItsRoutesUntilTheMarkGoes) {
  const Map first = Make(FatTree2(4)).BringUp();
  const PortId link = At("leaf002", 3);
  ASSERT_GT(RoutesLeaving(first, link), 0);
  constexpr int kLinkIntegrityTrap = 129;
  for (int i = 0; i < 12; ++i) sim().model().SendTrap(link, kLinkIntegrityTrap);
  const auto routes_on_link = [&] { return RoutesLeaving(ReadBack(), link); };
  ASSERT_TRUE(WaitWhileEpochsAdvance([&] { return routes_on_link() == 0; }))
      << routes_on_link() << " routes still use the unhealthy link";
  ExpectSafeAndInSwitches(
      site().WaitForMap("a map without routes on the link",
                        [&](const Map& map) { return RoutesLeaving(map, link) == 0; }));
  WaitForProblem("leaf002 port 3 unhealthy");

  site().StartOpenSm();  // A new OpenSM has no marks.
  site().WaitFor("the first routes", [&] { return Compare(first, ReadBack()) == Disturbance(); });
  site().WaitForStatus("no problem", [](const SiteStatus& now) { return now.problems.empty(); });
}

TEST_F(OwnRoutesTest, TheDrainOfAForgottenSwitchCanBeLifted) {
  Make(FatTree2(4));
  site().StartDaemon("mode = 'route'\nhold_down = '300ms'\nforget_after = '1ms'\n");
  site().StartOpenSm();
  site().Settle(whole());
  const Guid spine = Named("spine002");
  Mapctl({"drain", "switch", "spine002", "--wait"});
  Must(sim().Clear(spine));
  site().Settle(Without(spine));
  Must(sim().Clear(Named("node0001")));  // The next epoch forgets the spine.
  site().WaitForMap("no spine", [&](const Map& map) { return !map.fabric.Find(spine); });
  EXPECT_THAT(site().Mapctl({"undrain", "switch", "spine002"}).errors, HasSubstr(ToString(spine)));
  Mapctl({"undrain", "switch", ToString(spine), "--wait"});
  EXPECT_EQ(site().ActiveMap().policy, Policy());
}

}  // namespace
}  // namespace mapperd::test
