// What else stands in the way of a hand-over: adaptive routing, chips, virtual ports and the other
// subnets of OpenSM's node.

#include "fmt/core.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

constexpr char kFtree[] = "routing_engine ftree\n";
constexpr char kDocumented[] = "event_plugin_name mapperd-opensm\nrouting_engine mapperd,ftree\n";
constexpr char kObserving[] = "mode = 'observe'\nprobe_rate = 20_000\n";
constexpr std::chrono::seconds kPatience{15};

// ft2-8 of HDR switches: leaf001 to leaf004 have hosts on ports 1 and 2, and spines on 3 and 4.
Fabric QuantumTree() {
  const Fabric tree = FatTree2(4);
  std::vector<Node> nodes(tree.nodes().begin(), tree.nodes().end());
  for (Node& node : nodes) {
    node.vendor_id = 0x2c9;
    node.device_id = node.IsSwitch() ? 0xd2f0 : 0x101b;
  }
  return Fabric(std::move(nodes));
}

class ObstacleTest : public SiteTest {
 protected:
  void SetUp() override { Must(Make(QuantumTree()).StartOpenSm(kFtree).WaitForSubnetUp()); }

  void RestartOpenSm(const std::string& settings) {
    const int ups = site().opensm().subnet_ups();
    Must(site().StartOpenSm(settings).WaitForSubnetUp(ups + 1));
  }
  void ExpectPreflightToFind(const std::string& check) {
    site().StartDaemon(kObserving);
    site().Settle(whole());
    const Finished preflight = site().Mapctl({"preflight"});
    EXPECT_EQ(preflight.status, 1);
    EXPECT_THAT(preflight.output, HasSubstr("OBSTACLE " + check));
  }
  bool ShowsProblem(const std::string& text) {
    return WaitUntil(
        [&] { return site().Status().value_or(SiteStatus()).problems.find(text) != text.npos; },
        kPatience);
  }

  // Judges by the tables that are read back.
  static bool RepairsACut(Site& at, PortId cable) {
    Must(at.simulator().Unlink(cable));
    return WaitUntil(
        [&] {
          const Fabric fabric = Must(at.simulator().ReadFabric(at.head()));
          const Routes routes =
              RoutesFromTables(fabric, Must(at.simulator().ReadTables(at.head())));
          return Verify(fabric, routes).SafeForHosts();
        },
        kPatience);
  }

  void ExpectRefusalWithFtreeInCharge(const std::string& reason) {
    site().StartDaemon();
    RestartOpenSm(kDocumented);
    ASSERT_TRUE(ShowsProblem(reason));
    Must(site().opensm().WaitForLog("ftree tables configured", 2));
    EXPECT_TRUE(RepairsACut(site(), At("leaf001", 3)));
    EXPECT_EQ(site().ActiveMap().mode, Mode::kObserve);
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
  RestartOpenSm(kDocumented);
  const Map taken =
      site().WaitForMap("route mode", [](const Map& map) { return map.mode == Mode::kRoute; });
  EXPECT_EQ(Compare(found, taken), Disturbance());
  EXPECT_TRUE(RepairsACut(site(), At("leaf001", 3)));
  EXPECT_EQ(site().opensm().CountInLog("ftree tables configured"), 1);
}

TEST_F(ObstacleTest, AdaptiveRoutingSurvivesTheRestartOfOpenSm) {
  for (const Guid node : whole().switches()) model().SetAdaptiveRouting(node, AdaptiveRouting::kOn);
  site().StartDaemon();
  ASSERT_TRUE(ShowsProblem("adaptive routing may be on"));
  const std::uint64_t writes = Writes();
  RestartOpenSm(kDocumented);
  ASSERT_EQ(Writes(), writes);
  EXPECT_TRUE(ShowsProblem("repairs no fault"));
  for (const Guid node : whole().switches()) EXPECT_TRUE(model().RoutesAdaptively(node));
  ExpectPreflightToFind("adaptive-routing");
}

TEST_F(ObstacleTest, NoSettingTakesOverASwitchThatRefusesTableWrites) {
  model().SetAdaptiveRouting(Named("spine001"), AdaptiveRouting::kOnNoFallback);
  site().StartDaemon("mode = 'route'\ntake_over_adaptive = true\n");
  EXPECT_TRUE(ShowsProblem("is on in spine001, where it makes table writes fail"));
}

TEST_F(ObstacleTest, ObserveModeReportsTheLossOfAdaptiveRouting) {
  model().SetAdaptiveRouting(Named("leaf002"), AdaptiveRouting::kOn);
  site().StartDaemon(kObserving);
  WaitForNote("routes are approximate");
  RestartOpenSm(kFtree);
  ASSERT_TRUE(ShowsProblem("adaptive routing has gone off in leaf002"));
  model().SetAdaptiveRouting(Named("leaf002"), AdaptiveRouting::kOn);
  site().opensm().process().Signal(SIGHUP);  // The daemon reads every switch after a sweep.
  site().WaitForStatus("no problem", [](const SiteStatus& now) { return now.problems.empty(); });
}

TEST_F(ObstacleTest, AnNdrSwitchIsLeftToTheOldEngine) {
  model().SetDeviceId(Named("spine002"), 0xd2f2);
  ExpectPreflightToFind("chips");
  ExpectRefusalWithFtreeInCharge("cannot manage the NDR or later chips of spine002");
}

TEST_F(ObstacleTest, VirtualPortsAreLeftToTheOldEngine) {
  model().SetCapabilityMask2(Named("node0003"), kVirtualizationSupported);
  ExpectPreflightToFind("virtual-ports");
  ExpectRefusalWithFtreeInCharge("cannot manage the virtual ports (SR-IOV) of node0003");
}

TEST_F(ObstacleTest, AFabricThatMapperdAlreadyRoutesKeepsItsRoutesAndRepairs) {
  model().SetDeviceId(Named("spine002"), 0xd2f2);
  site().StartDaemon("mode = 'route'\ntake_over_unsupported = true\n");
  RestartOpenSm(kDocumented);
  const Map first =
      site().WaitForMap("route mode", [](const Map& map) { return map.mode == Mode::kRoute; });

  site().StartDaemon();
  RestartOpenSm(kDocumented);
  EXPECT_EQ(site().Settle(whole()).routing, first.routing);
  WaitForNote("cannot manage the NDR or later chips");
  EXPECT_TRUE(RepairsACut(site(), At("leaf001", 3)));
  EXPECT_EQ(site().opensm().CountInLog("ftree tables configured"), 1);
}

// Both OpenSMs read one opensm.conf, as under Debian's PORTS=ALL without the drop-in.
TEST_F(ObstacleTest, ACutOnAnotherSubnetOfTheNodeIsStillRepaired) {
  const std::string shared_settings = std::string("routing_engine updn\n") + kWithPlugin;
  site().StartDaemon();
  RestartOpenSm(shared_settings);
  site().Settle(whole());

  FabricBuilder builder;
  for (int i = 0; i < 20; ++i) {  // So that no GUID is the same.
    builder.AddHost("unused");
    builder.AddSwitch("unused", 1);
  }
  const std::array pair = {builder.AddSwitch("left", 4), builder.AddSwitch("right", 4)};
  for (const Guid end : pair) {
    builder.Connect(pair[0], pair[1]);
    for (const char* name : {"a", "b"}) builder.Connect(end, builder.AddHost(name));
  }
  Site other(ReachableFrom(builder.Build(), pair[0]));
  Must(other.StartOpenSm("routing_engine updn\n").WaitForSubnetUp());
  OpenSmOptions options = other.OpenSmOptionsFor(shared_settings);
  options.environment["MAPPERD_RUN_DIR"] = site().run_dir();
  Must(other.opensm().Restart(options));
  Must(other.opensm().WaitForSubnetUp(2));

  EXPECT_TRUE(RepairsACut(other, {pair[0], PortNum{1}}));
  EXPECT_TRUE(RepairsACut(site(), At("leaf001", 3)));
  EXPECT_EQ(site().ActiveMap().mode, Mode::kRoute);
}

}  // namespace
}  // namespace mapperd::test
