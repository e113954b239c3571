// The routes stay mapperd's own, and come home, through splits, storms and replacements. Everything
// is judged from the tables that are read back from the switches.

#include <random>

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

TEST_F(OwnRoutesTest, ADragonflyComesHomeFromAnotherOrder) {
  const Map first = Make(Dragonfly(2)).BringUp();
  std::vector<PortId> cables = SwitchCables(whole());
  std::mt19937_64 random(1);
  for (int round = 0; round < 4; ++round) {
    std::vector<PortId> some;
    for (int i = 0; i < 6; ++i) {
      std::swap(cables[random() % cables.size()], cables.back());
      some.push_back(cables.back());
      cables.pop_back();
    }
    Unplug(some);
  }
  ExpectFirstRoutesOnceHealed(first);
}

TEST_F(OwnRoutesTest, ACutIsRepairedWhileAnotherLinkWaitsInInit) {
  Make(FatTree3(4));
  site().StartDaemon();
  site().StartOpenSm(std::string(kWithPlugin) + "sweep_on_trap FALSE\nsweep_interval 0\n");
  site().Settle(whole());
  // The two leaves are left with different planes, so routes move onto paths that are broken too.
  const PortId bounced = At("leaf005", 3);
  const PortId cut = At("leaf003", 4);
  site().daemon().Signal(SIGSTOP);
  Must(sim().Unlink(bounced));
  Must(sim().ReLink(bounced));
  Must(sim().Unlink(cut));
  site().daemon().Signal(SIGCONT);
  const Fabric active = WithoutLinks(whole(), std::array{bounced, cut});
  site().WaitFor("the repair", [&] {
    const Map found = ReadBack();
    return Verify(active, Align(found.routing.routes, active)).hosts.unreachable == 0;
  });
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
  constexpr int kLinkIntegrityTrap = 129;
  for (int i = 0; i < 12; ++i) sim().model().SendTrap(link, kLinkIntegrityTrap);
  site().WaitFor("routes off the link", [&] { return RoutesLeaving(ReadBack(), link) == 0; });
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
  Mapctl({"undrain", "switch", ToString(spine), "--wait"});
  EXPECT_EQ(site().ActiveMap().policy, Policy());
}

}  // namespace
}  // namespace mapperd::test
