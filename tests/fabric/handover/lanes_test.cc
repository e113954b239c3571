// Engines that need several virtual lanes: observing them, and handing over from them.

#include "core/fabric/paths.h"
#include "tests/fabric/site_test.h"
#include "tests/support/ring.h"

namespace mapperd::test {
namespace {

constexpr char kObserve[] = "mode = 'observe'\n";

std::string SettingsOf(const std::string& engine) {
  return fmt::format("qos TRUE\nnue_max_num_vls 4\nrouting_engine {}\n", engine);
}

class LanesTest : public SiteTest {
 protected:
  void SetUp() override { Make(RingOfSwitches(7)); }

  // Returns once OpenSM has brought the ring up with these settings.
  void StartRing(const std::string& settings) {
    Must(site().StartOpenSm(settings).WaitForSubnetUp());
    ASSERT_TRUE(HasLoopOnOneLane());
  }
  void RestartOpenSm(const std::string& settings) {
    const int ups = site().opensm().subnet_ups();
    Must(site().StartOpenSm(settings).WaitForSubnetUp(ups + 1));
  }

  Map ReadBack() {
    Map map{.fabric = Must(sim().ReadFabric(site().head()))};
    map.routing.routes = RoutesFromTables(map.fabric, Must(sim().ReadTables(site().head())));
    return map;
  }
  bool HasLoopOnOneLane() {
    const Map map = ReadBack();
    return !Verify(map.fabric, map.routing.routes).host_credit_loop.empty();
  }

  int ServiceLevel(Lid from, Lid to) {
    const std::string record = Must(OutputOf(Must(sim().At(
        Named("node1"), {"saquery", "--src-to-dst", fmt::format("{}:{}", Raw(from), Raw(to))}))));
    const std::size_t line = record.find("\tsl.");
    EXPECT_NE(line, std::string::npos) << record;
    return std::stoi(record.substr(record.find("0x", line)), nullptr, 16);
  }

  // Judges the switches' tables and the SA's service levels, with the stock tools. A ring can
  // deadlock only if the routes of one level turn at every switch in one direction.
  void ExpectNoDeadlock() {
    const Map map = ReadBack();
    std::map<std::pair<int, PortNum>, std::set<Guid>> turning_switches;
    for (const EndPort* from : HostsInLeafOrder(map.fabric)) {
      for (const EndPort* to : HostsInLeafOrder(map.fabric)) {
        const Route route = Trace(map.fabric, map.routing.routes, *from, {to->guid});
        EXPECT_EQ(route.ending, Ending::kDelivered);
        if (route.hops.size() < 3) continue;
        const int level = ServiceLevel(from->lid, to->lid);
        for (std::size_t i = 1; i + 1 < route.hops.size(); ++i) {
          turning_switches[{level, route.hops[i].out}].insert(route.hops[i].node);
        }
      }
    }
    for (const auto& [level, switches] : turning_switches) {
      EXPECT_LT(switches.size(), map.fabric.switches().size()) << "level " << level.first;
    }
  }

  // Waits until the daemon has examined the lanes, and has nothing more to say about them.
  void WaitForVerifyToPass() {
    site().Settle(whole());
    ASSERT_TRUE(
        WaitUntil([&] { return site().Mapctl({"verify"}).status == 0; }, std::chrono::seconds(30)));
  }
};

class EngineWithLanesTest : public LanesTest, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Engines, EngineWithLanesTest, testing::Values("dfsssp", "lash", "nue"),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(EngineWithLanesTest, ALoopThatTheLanesBreakIsNoFindingButStopsTheHandOver) {
  StartRing(SettingsOf(GetParam()));
  site().StartDaemon(kObserve);
  ASSERT_NO_FATAL_FAILURE(WaitForVerifyToPass());
  Mapctl({"status"});
  EXPECT_THAT(site().Mapctl({"doctor"}).output, Not(HasSubstr("credit")));
  const Finished preflight = site().Mapctl({"preflight"});
  EXPECT_EQ(preflight.status, 1);
  EXPECT_THAT(preflight.output, HasSubstr("OBSTACLE lanes"));
}

// These settings name the old engine only on a line that the plug-in's line overrides.
TEST_P(EngineWithLanesTest, StaysInChargeOfTablesAndServiceLevels) {
  StartRing(SettingsOf(GetParam()));
  site().StartDaemon();
  RestartOpenSm(SettingsOf(GetParam()) + kWithPlugin);
  ExpectNoDeadlock();
  ASSERT_FALSE(HasFailure());
  WaitForProblem(fmt::format("OpenSM routes with {} meanwhile", GetParam()));

  const int ups = site().opensm().subnet_ups();
  Must(sim().Unlink(At("switch3", 2)));
  Must(site().opensm().WaitForSubnetUp(ups + 1));
  const Map repaired = ReadBack();
  EXPECT_EQ(Verify(repaired.fabric, repaired.routing.routes).hosts.unreachable, 0U);
}

TEST_F(LanesTest, ALoopThatNoLaneBreaksIsStillAFinding) {
  StartRing(SettingsOf("dfsssp") + "qos_sl2vl 0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0\n");
  site().StartDaemon(kObserve);
  WaitForProblem("credit loop");
  EXPECT_EQ(site().Mapctl({"verify"}).status, 1);
  EXPECT_THAT(site().Mapctl({"doctor"}).output, HasSubstr("lanes do not break the loop"));
}

TEST_F(LanesTest, TheOldEngineRoutesIfNoDaemonRuns) {
  StartRing(SettingsOf("dfsssp"));
  RestartOpenSm(SettingsOf("mapperd,dfsssp") + "event_plugin_name mapperd-opensm\n");
  ExpectNoDeadlock();
}

// As after `opensm -R dfsssp`, whose option the admin has removed.
TEST_F(LanesTest, WithNoEngineToGoBackToTheRoutesAreReplacedBeforeTheSaAnswers) {
  StartRing(SettingsOf("dfsssp"));
  site().StartDaemon();
  RestartOpenSm(SettingsOf("minhop") + kWithPlugin);
  ASSERT_FALSE(HasLoopOnOneLane());
  ExpectNoDeadlock();
  ExpectSafeAndInSwitches(site().Settle(whole()));
  site().WaitForStatus("no problem", [](const SiteStatus& now) { return now.problems.empty(); });
}

TEST_F(LanesTest, ALoopThatWasAlwaysADangerIsKeptAndRepairedThroughRestarts) {
  StartRing(SettingsOf("minhop"));
  const Map found = ReadBack();
  site().StartDaemon();
  WaitForProblem("has no mapperd plug-in");
  for (int restart = 0; restart < 2; ++restart) {
    RestartOpenSm(SettingsOf("minhop") + kWithPlugin);
    EXPECT_EQ(Compare(found, site().Settle(whole())), Disturbance());
    WaitForProblem("rebalance --force");
  }
  Must(sim().Unlink(At("switch3", 2)));
  const Map repaired = site().Settle(Without(At("switch3", 2)));
  EXPECT_EQ(site().EntriesDifferingFrom(repaired), 0U);
  EXPECT_EQ(Verify(repaired.fabric, repaired.routing.routes).hosts.unreachable, 0U);
}

}  // namespace
}  // namespace mapperd::test
