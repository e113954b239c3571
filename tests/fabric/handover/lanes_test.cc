// Engines that need several virtual lanes: observing them, and handing over from them.

#include <array>
#include <map>
#include <set>

#include "core/fabric/paths.h"
#include "fmt/core.h"
#include "tests/fabric/handover/handover_test.h"
#include "tests/support/ring.h"

namespace mapperd::test {
namespace {

constexpr int kRingSize = 7;

// torus-2QoS finds a switch's coordinates from squares of four switches, so it cannot route a ring
// alone. This torus has the ring's names and ports, and a second ring with no hosts on port 4.
Fabric TorusOfTwoRings() {
  FabricBuilder builder;
  std::vector<std::array<Guid, 2>> pairs;
  for (int i = 1; i <= kRingSize; ++i) {
    pairs.push_back({builder.AddSwitch(fmt::format("switch{}", i), 4),
                     builder.AddSwitch(fmt::format("outer{}", i), 4)});
    builder.Connect(pairs.back()[0], builder.AddHost(fmt::format("node{}", i)));
    builder.Connect({pairs.back()[0], PortNum{4}}, {pairs.back()[1], PortNum{4}});
  }
  for (int i = 0; i < kRingSize; ++i) {
    for (const int ring : {0, 1}) {
      builder.Connect({pairs[i][ring], PortNum{2}}, {pairs[(i + 1) % kRingSize][ring], PortNum{3}});
    }
  }
  return builder.Build();
}

class LanesTest : public HandoverTest {
 protected:
  void SetUp() override { Make(RingOfSwitches(kRingSize)); }

  std::string SettingsOf(const std::string& engine) {
    std::string settings = fmt::format("qos TRUE\nnue_max_num_vls 4\nrouting_engine {}\n", engine);
    if (engine != "torus-2QoS") return settings;
    const std::filesystem::path seed = sim().directory() / "torus-2QoS.conf";
    Must(ReplaceFile(seed, fmt::format("torus {0} 2 1\nxp_link {1} {2}\nyp_link {1} {3}\n",
                                       kRingSize, ToString(Named("switch1")),
                                       ToString(Named("switch2")), ToString(Named("outer1")))));
    return fmt::format("{}torus_config {}\n", settings, seed.string());
  }

  // Returns once OpenSM has brought the ring up with these settings.
  void StartRing(const std::string& settings) {
    Must(site().StartOpenSm(settings).WaitForSubnetUp());
    ASSERT_TRUE(HasLoopOnOneLane());
  }
  bool HasLoopOnOneLane() { return !VerifySwitches(site()).host_credit_loop.empty(); }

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
    const Map map = ReadBack(site());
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
      EXPECT_LT(std::ssize(switches), kRingSize)
          << "a credit loop on service level " << level.first;
    }
  }
};

class EngineWithLanesTest : public LanesTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    Make(GetParam() == "torus-2QoS" ? TorusOfTwoRings() : RingOfSwitches(kRingSize));
    StartRing(SettingsOf(GetParam()));
    ASSERT_GT(site().opensm().CountInLog(GetParam() + " tables configured"), 0);
  }
};
INSTANTIATE_TEST_SUITE_P(Engines, EngineWithLanesTest,
                         testing::Values("dfsssp", "lash", "nue", "torus-2QoS"),
                         [](const auto& test) {
                           return test.param.substr(0, test.param.find('-'));
                         });

TEST_P(EngineWithLanesTest, ALoopThatTheLanesBreakIsNoFindingButStopsTheHandOver) {
  site().StartDaemon(kObserving);
  site().Settle(whole());
  ASSERT_THAT(site().Mapctl({"doctor"}).output, Not(HasSubstr("credit-loop")));
  site().WaitFor("every lane to be examined",
                 [&] { return site().Mapctl({"verify"}).status == 0; });
  Mapctl({"status"});
  EXPECT_THAT(site().Mapctl({"doctor"}).output, Not(HasSubstr("credit")));
  const Finished preflight = site().Mapctl({"preflight"});
  EXPECT_EQ(preflight.status, 1);
  EXPECT_THAT(preflight.output, HasSubstr("OBSTACLE lanes"));
}

// These settings name the old engine only on a line that the plug-in's line overrides.
TEST_P(EngineWithLanesTest, StaysInChargeOfTablesAndServiceLevels) {
  site().StartDaemon();
  RestartOpenSm(SettingsOf(GetParam()) + kWithPlugin);
  ExpectNoDeadlock();
  ASSERT_FALSE(HasFailure());
  WaitForProblem(fmt::format("OpenSM routes with {} meanwhile", GetParam()));

  const Report repaired = TablesAfter(site(), [&] { return sim().Unlink(At("switch3", 2)); });
  EXPECT_EQ(repaired.hosts.unreachable, 0U);
}

// ftree fails on a ring, so the routes are dfsssp's.
TEST_F(LanesTest, AnEngineWithLanesStaysInChargeThoughItIsNamedSecond) {
  StartRing(SettingsOf("ftree,dfsssp"));
  site().StartDaemon();
  RestartOpenSm(SettingsOf("mapperd,ftree,dfsssp") + "event_plugin_name mapperd-opensm\n");
  ExpectNoDeadlock();
  ASSERT_EQ(site().opensm().CountInLog("mapperd tables configured"), 0);
  WaitForProblem("OpenSM routes with dfsssp meanwhile");
}

TEST_F(LanesTest, ALoopThatNoLaneBreaksIsStillAFinding) {
  StartRing(SettingsOf("dfsssp") + "qos_sl2vl 0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0\n");
  site().StartDaemon(kObserving);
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
  const Map found = ReadBack(site());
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
