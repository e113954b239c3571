// Adaptive routing, chips and virtual ports: they stop a hand-over, but never the repairs.

#include "fmt/core.h"
#include "tests/fabric/handover/handover_test.h"
#include "tests/support/ring.h"

namespace mapperd::test {
namespace {

// ft2-8: leaf001 to leaf004 have hosts on ports 1 and 2, and spines on 3 and 4.
class ObstacleTest : public HandoverTest {
 protected:
  void SetUp() override {
    Must(Make(WithQuantumChips(FatTree2(4))).StartOpenSm(kFtree).WaitForSubnetUp());
  }

  void TurnAdaptiveRoutingOn() { model().SetAdaptiveRouting(kEveryNode, AdaptiveRouting::kOn); }
  void ExpectAdaptiveRoutingOn() {
    for (const Guid node : whole().switches()) {
      EXPECT_TRUE(model().RoutesAdaptively(node)) << DisplayName(whole(), node);
    }
  }
  Map WaitForRouteMode() {
    return site().WaitForMap("route mode", [](const Map& map) { return map.mode == Mode::kRoute; });
  }
};

TEST_F(ObstacleTest, WithNoneTheHandOverKeepsTheRoutes) {
  const Guid port = whole().Find(site().head())->port(PortNum{1}).guid;
  site().StartDaemon(fmt::format("port_guids = ['{}']\n", ToString(port)));
  site().Settle(whole());
  site().WaitFor("preflight to pass", [&] { return site().Mapctl({"preflight"}).status == 0; });
  EXPECT_THAT(Mapctl({"preflight"}), HasSubstr("would keep every working route"));
  const Map found = site().ActiveMap();

  site().StartDaemon();
  RestartOpenSm(kPluginBeforeFtree);
  EXPECT_EQ(Compare(found, WaitForRouteMode()), Disturbance());
  ExpectACutToBeRepaired(site(), At("leaf001", 3));
  EXPECT_EQ(site().opensm().CountInLog("ftree tables configured"), 1);
}

struct Refusal {
  const char* name;
  void (*cause)(FabricModel& model, Guid spine, Guid host);
  const char* check;
  const char* problem;
};

constexpr Refusal kRefusals[] = {
    {"AdaptiveRouting",
     [](FabricModel& model, Guid spine, Guid) {
       model.SetAdaptiveRouting(spine, AdaptiveRouting::kOn);
     },
     "adaptive-routing", "adaptive routing may be on in spine001"},
    {"RejectedWrites",
     [](FabricModel& model, Guid spine, Guid) {
       model.SetAdaptiveRouting(spine, AdaptiveRouting::kOnNoFallback);
     },
     "adaptive-routing", "is on in spine001, where it makes table writes fail"},
    {"NdrSwitch", [](FabricModel& model, Guid spine, Guid) { model.SetDeviceId(spine, 0xd2f2); },
     "chips", "cannot manage the NDR or later chips of spine001"},
    {"VirtualPorts",
     [](FabricModel& model, Guid, Guid host) {
       model.SetCapabilityMask2(host, kVirtualizationSupported);
     },
     "virtual-ports", "cannot manage the virtual ports (SR-IOV) of node0003"},
};

class RefusalTest : public ObstacleTest, public testing::WithParamInterface<Refusal> {
 protected:
  void ExpectRefusalAndRepairBy(const std::string& engine, const std::string& settings) {
    GetParam().cause(model(), Named("spine001"), Named("node0003"));
    const std::uint64_t writes = Writes();
    site().StartDaemon();
    RestartOpenSm(settings);
    ASSERT_EQ(site().Settle(whole()).mode, Mode::kObserve) << "mapperd has taken the routes over";
    ASSERT_EQ(Writes(), writes);
    WaitForProblem(GetParam().problem);
    WaitForProblem("and then routes with " + engine);
    const Finished preflight = site().Mapctl({"preflight"});
    EXPECT_EQ(preflight.status, 1);
    EXPECT_THAT(preflight.output, HasSubstr(fmt::format("OBSTACLE {}", GetParam().check)));
    WaitUntilThePluginIsRefused();
    Sweep();
    EXPECT_EQ(Writes(), writes);

    ExpectACutToBeRepaired(site(), At("leaf001", 3));
    EXPECT_EQ(site().opensm().CountInLog("OpenSM has gone back to " + engine), 1);
    EXPECT_EQ(site().Settle(Without(At("leaf001", 3))).mode, Mode::kObserve);
  }
};
INSTANTIATE_TEST_SUITE_P(Obstacles, RefusalTest, testing::ValuesIn(kRefusals),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(RefusalTest, TheOldEngineRepairsACut) {
  ExpectRefusalAndRepairBy("ftree", kPluginBeforeFtree);
}

TEST_P(RefusalTest, ACutIsRepairedThoughNoEngineIsNamed) {
  ExpectRefusalAndRepairBy("minhop", kWithPlugin);
}

TEST_F(ObstacleTest, AdaptiveRoutingLastsUntilARepairAndItsLossIsReported) {
  TurnAdaptiveRoutingOn();
  site().StartDaemon(kRouting);
  RestartOpenSm(kWithPlugin);
  ExpectAdaptiveRoutingOn();
  ASSERT_FALSE(HasFailure());
  WaitUntilThePluginIsRefused();

  Must(sim().Clear(Named("node0003")));
  site().Settle(Without(Named("node0003")));
  Sweep();
  Must(sim().ReLink(Named("node0003")));
  site().Settle(whole());
  EXPECT_TRUE(VerifySwitches(site()).SafeForHosts());
  ExpectAdaptiveRoutingOn();

  ExpectACutToBeRepaired(site(), At("leaf001", 3));
  WaitForProblem("adaptive routing has gone off in leaf001");

  // Once no switch is adaptive, the daemon still follows the tables that OpenSM writes.
  model().SetAdaptiveRouting(kEveryNode, AdaptiveRouting::kOff);
  Sweep();
  WaitForProblem("Restart OpenSM to hand the routes over");
  EXPECT_EQ(site().Settle(Without(At("leaf001", 3))).mode, Mode::kObserve);
  RestartOpenSm(kWithPlugin);
  WaitForRouteMode();
  site().WaitForStatus("no problem", [](const SiteStatus& now) { return now.problems.empty(); });
}

TEST_F(ObstacleTest, ACutFromBeforeTheRefusalIsRepaired) {
  TurnAdaptiveRoutingOn();
  RestartOpenSm(kWithPlugin);
  Must(sim().Unlink(At("leaf001", 3)));
  Sweep();
  ASSERT_GT(VerifySwitches(site()).hosts.unreachable, 0U);
  const Report report = TablesAfter(site(), [&] {
    site().StartDaemon();
    return absl::OkStatus();
  });
  EXPECT_EQ(report.hosts.unreachable, 0U);
}

TEST_F(ObstacleTest, AfterARefusalRepairsNeedNoDaemon) {
  TurnAdaptiveRoutingOn();
  site().StartDaemon();
  RestartOpenSm(kPluginBeforeFtree);
  WaitUntilThePluginIsRefused();
  site().daemon().Stop(SIGKILL);
  ExpectACutToBeRepaired(site(), At("leaf001", 3));
}

TEST_F(ObstacleTest, NoSettingTakesOverASwitchThatRefusesTableWrites) {
  model().SetAdaptiveRouting(Named("spine001"), AdaptiveRouting::kOnNoFallback);
  site().StartDaemon("mode = 'route'\ntake_over_adaptive = true\n");
  WaitForProblem("is on in spine001, where it makes table writes fail");
}

TEST_F(ObstacleTest, ObserveModeReportsTheLossOfAdaptiveRouting) {
  model().SetAdaptiveRouting(Named("leaf002"), AdaptiveRouting::kOn);
  site().StartDaemon(kObserving);
  WaitForNote("routes are approximate");
  RestartOpenSm(kFtree);
  const SiteStatus status = site().WaitForStatus("static routes", [](const SiteStatus& now) {
    return now.notes.find("routes are approximate") == std::string::npos;
  });
  ASSERT_THAT(status.problems, HasSubstr("adaptive routing has gone off in leaf002"));
  model().SetAdaptiveRouting(Named("leaf002"), AdaptiveRouting::kOn);
  Sweep();  // The daemon reads every switch after a sweep.
  site().WaitForStatus("no problem", [](const SiteStatus& now) { return now.problems.empty(); });
}

TEST_F(ObstacleTest, ASettingEndsARefusalAndMapperdThenKeepsItsRoutesAndRepairs) {
  model().SetDeviceId(Named("spine002"), 0xd2f2);
  site().StartDaemon();
  RestartOpenSm(kPluginBeforeFtree);
  WaitUntilThePluginIsRefused();
  site().StartDaemon("mode = 'route'\ntake_over_unsupported = true\n");
  WaitForRouteMode();
  ExpectACutToBeRepaired(site(), At("leaf001", 3));
  const Map first = site().Settle(Without(At("leaf001", 3)));

  site().StartDaemon();
  RestartOpenSm(kPluginBeforeFtree);
  EXPECT_EQ(site().Settle(first.fabric).routing.routes, first.routing.routes);
  WaitForNote("cannot manage the NDR or later chips");
  ExpectACutToBeRepaired(site(), At("leaf002", 3));
  EXPECT_EQ(site().opensm().CountInLog("ftree tables configured"), 1);
}

// As after `opensm -R nue`, whose option the admin has removed. On a ring, minhop can deadlock.
TEST_F(HandoverTest, AfterARefusalANewHostGetsRoutesWithNoCreditLoop) {
  Make(WithQuantumChips(RingOfSwitches(7)));
  model().SetDeviceId(Named("switch2"), 0xd2f2);
  Must(sim().Unlink(Named("node3")));
  Must(site().StartOpenSm("routing_engine nue\n").WaitForSubnetUp());
  ASSERT_TRUE(VerifySwitches(site()).SafeForHosts());
  site().StartDaemon();
  RestartOpenSm(kWithPlugin);
  WaitUntilThePluginIsRefused();
  Sweep();

  const Report report = TablesAfter(site(), [&] { return sim().ReLink(Named("node3")); });
  EXPECT_EQ(report.hosts.connected, 7U * 6);
  EXPECT_TRUE(report.SafeForHosts());
  EXPECT_GT(site().opensm().CountInLog("minhop's routes would have a credit loop"), 0);
}

}  // namespace
}  // namespace mapperd::test
