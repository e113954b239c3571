// The daemon's probes beside real OpenSM, when a switch is slow, stalled, lossy or protected.
#include "fmt/core.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

// ft2-32: leaf001 to leaf008 have hosts on ports 1 to 4 and spines on 5 to 8. The head is on
// leaf008, and its shortest routes to the other leaves cross spine001.
class ProbingTest : public SiteTest {
 protected:
  // OpenSM sweeps only when a link changes. A sweep would itself drop a switch that is stalled.
  void BringUp(Mode mode, const std::string& opensm_config = "", const std::string& settings = "") {
    Make(FatTree2(8));
    const std::string config = "sweep_interval 0\n" + opensm_config;
    if (mode == Mode::kRoute) {
      site().StartDaemon("mode = 'route'\nhold_down = '300ms'\n" + settings);
      site().StartOpenSm(kWithPlugin + config);
    } else {
      Must(site().StartOpenSm(config).WaitForSubnetUp());
      site().StartDaemon(settings);
    }
    first_ = WaitForTablesOf(whole());
    model().ResetCounters();
  }

  Map WaitForTablesOf(const Fabric& expected) {
    return site().WaitForMap("the switches' tables", [&](const Map& map) {
      return IsSettled(map, expected) && map.routing.routes.unread.empty() &&
             Verify(map.fabric, map.routing.routes).SafeForHosts() &&
             site().EntriesDifferingFrom(map) == 0;
    });
  }

  // Judges by the tables that the switches hold. No leaf may be blamed meanwhile.
  void WaitForHostsToBeConnectedWithout(std::span<const PortId> cables) {
    const Fabric cut = WithoutLinks(first_.fabric, cables);
    site().WaitFor("every host to reach every other", [&] {
      EXPECT_THAT(site().Status()->problems, Not(HasSubstr("leaf")));
      return Verify(cut, RoutesFromTables(cut, Must(sim().ReadTables(site().head()))))
          .SafeForHosts();
    });
  }

  // Over all epochs since the first map, so a route that moved and came back counts twice.
  std::uint64_t RoutesMoved() {
    std::uint64_t moved = 0;
    for (const EpochRecord& record : site().History()) {
      if (record.epoch > first_.epoch) moved += record.routes.moved;
    }
    return moved;
  }

  // Stalls the switch, and returns once the daemon has read a block of its LFT afterwards. Returns
  // the problems that were shown meanwhile.
  std::string StallAndRecover(Guid node, std::chrono::milliseconds time) {
    const auto blocks_read = [&] { return model().Counters(node, Program::kDaemon).lft_gets; };
    const auto ends_at = std::chrono::steady_clock::now() + time;
    model().Stall(node, time);
    std::string problems;
    std::uint64_t before = 0;
    site().WaitForStatus("a reading after the stall", [&](const SiteStatus& status) {
      if (!status.problems.empty()) problems = status.problems;
      if (std::chrono::steady_clock::now() < ends_at) before = blocks_read();
      return status.problems.empty() && blocks_read() > before;
    });
    return problems;
  }

  void ExpectProbesWithinTheirLimits() {
    EXPECT_LE(model().Counters(Program::kDaemon).peak_outstanding, 16U);
    for (const Guid node : whole().switches()) {
      EXPECT_LE(model().Counters(node, Program::kDaemon).peak_outstanding, 4U)
          << DisplayName(whole(), node);
    }
    EXPECT_EQ(model().Counters(Program::kOpenSm).drops, 0U);
  }

  Map first_;
};

class EitherModeTest : public ProbingTest, public testing::WithParamInterface<Mode> {
 protected:
  void CutACableOfASlowSwitch(std::string_view name, PortId cable) {
    model().SetServiceTime(Named(name), 20ms);
    Must(sim().Unlink(cable));
    const Map repaired = WaitForTablesOf(Without(cable));
    if (GetParam() == Mode::kRoute) {
      EXPECT_EQ(RoutesMoved(), Compare(first_, repaired).broken);
    }
    ExpectProbesWithinTheirLimits();
    EXPECT_EQ(model().Counters(Program::kOpenSm).timeouts, 0U);
  }
  // Samples every LFT each second, in either mode.
  void BringUpWithQuickSamples() { BringUp(GetParam(), "", "probe_rate = 20_000\n"); }
};

TEST_P(EitherModeTest, ASlowSpineIsNotFlooded) {
  BringUp(GetParam());
  CutACableOfASlowSwitch("spine001", At("leaf003", 5));
}

TEST_P(EitherModeTest, ASlowFirstSwitchIsNotFlooded) {
  BringUp(GetParam());
  CutACableOfASlowSwitch("leaf008", At("leaf008", 6));
}

TEST_P(EitherModeTest, ShortStallsChangeNothing) {
  BringUpWithQuickSamples();
  EXPECT_EQ(StallAndRecover(Named("leaf003"), 300ms), "");
  EXPECT_EQ(StallAndRecover(Named("spine001"), 1000ms), "");
  EXPECT_EQ(site().Status()->epoch, first_.epoch);
  EXPECT_EQ(model().Counters().lft_sets, 0U);
  ExpectProbesWithinTheirLimits();
}

TEST_P(EitherModeTest, ALongStallIsReportedAndChangesNothing) {
  BringUpWithQuickSamples();
  const char* name = GetParam() == Mode::kRoute ? "spine001" : "leaf008";
  EXPECT_THAT(StallAndRecover(Named(name), 5000ms),
              testing::StartsWith(fmt::format("no answer comes from {},", name)));
  EXPECT_EQ(site().Status()->epoch, first_.epoch);
  EXPECT_EQ(model().Counters().lft_sets, 0U);
  ExpectProbesWithinTheirLimits();
  EXPECT_EQ(model().Counters(Program::kDaemon).drops, 0U) << "the queue never fills";
}

INSTANTIATE_TEST_SUITE_P(Modes, EitherModeTest, testing::Values(Mode::kRoute, Mode::kObserve),
                         [](const testing::TestParamInfo<Mode>& mode) {
                           return mode.param == Mode::kRoute ? "Route" : "Observe";
                         });

TEST_F(ProbingTest, AFirstSwitchThatIsSlowToPassSmpsOnDropsNoneOfOpenSms) {
  BringUp(Mode::kRoute);
  model().SetQueuesInTransit(Named("leaf008"), true);
  model().SetServiceTime(Named("leaf008"), 5ms);
  Must(sim().Unlink(At("leaf003", 6)));
  const Map repaired = WaitForTablesOf(Without(At("leaf003", 6)));
  EXPECT_EQ(RoutesMoved(), Compare(first_, repaired).broken);
  EXPECT_EQ(model().Counters(Program::kOpenSm).drops, 0U);
}

TEST_F(ProbingTest, ACutIsRepairedWhileASpineIsStalled) {
  BringUp(Mode::kRoute);
  const std::array cable = {At("leaf003", 6)};
  model().Stall(Named("spine001"));
  Must(sim().Unlink(cable[0]));
  WaitForHostsToBeConnectedWithout(cable);
  model().Resume(Named("spine001"));
  const Map repaired = WaitForTablesOf(Without(cable[0]));
  EXPECT_EQ(RoutesMoved(), Compare(first_, repaired).broken);
}

TEST_F(ProbingTest, DoctorNamesASilentSwitch) {
  BringUp(Mode::kRoute);
  model().Stall(Named("leaf003"));
  WaitForProblem("no answer comes from leaf003");
  EXPECT_THAT(site().Mapctl({"doctor"}).output, HasSubstr("CRITICAL switch-not-answering"));
  EXPECT_EQ(site().Status()->epoch, first_.epoch);
}

TEST_F(ProbingTest, ALongTableOfASlowSwitchIsReadInOneGo) {
  Make(FatTree2(8));
  Must(site().StartOpenSm("lmc 7\nreassign_lids TRUE\nsweep_interval 0\n").WaitForSubnetUp());
  model().SetServiceTime(Named("leaf003"), 20ms);
  model().ResetCounters();
  site().StartDaemon("");
  const Map map = WaitForTablesOf(whole());
  EXPECT_EQ(map.epoch, Epoch{1});
  EXPECT_EQ(model().Counters(Program::kDaemon).drops, 0U);
}

TEST_F(ProbingTest, ALossySpineStopsNoRepairElsewhere) {
  BringUp(Mode::kRoute);
  model().SetLoss(Named("spine001"), 80);
  const std::array cables = {At("leaf002", 6), At("leaf004", 7), At("leaf006", 8)};
  for (const PortId cable : cables) Must(sim().Unlink(cable));
  WaitForHostsToBeConnectedWithout(cables);
  EXPECT_EQ(Count(site().ActiveMap().fabric).switches, Count(whole()).switches);
}

TEST_F(ProbingTest, TheKeysInOpenSmsFilesOpenAProtectedSubnet) {
  Make(FatTree2(8));
  OpenSm& opensm = site().StartOpenSm("m_key 0x77\nm_key_protection_level 2\nsweep_interval 0\n");
  Must(opensm.WaitForSubnetUp());
  site().WaitFor("OpenSM's files", [&] { return exists(opensm.directory() / "neighbors"); });
  model().ResetCounters();
  site().StartDaemon(fmt::format("m_key_files = '{}'\n", opensm.directory().string()));
  site().Settle(whole());
  EXPECT_EQ(model().Counters(Program::kDaemon).key_violations, 0U);
}

TEST_F(ProbingTest, ExtendedSpeedsAreAskedFor) {
  Make(FatTree2(8));
  Must(site().StartOpenSm("sweep_interval 0\n").WaitForSubnetUp());
  model().HideExtendedSpeedsWithoutBit31(kEveryNode);
  site().StartDaemon("");
  const Map map = site().Settle(whole());
  EXPECT_EQ(map.fabric.Find(At("leaf003", 5))->speed, Speed::kHdr);
  EXPECT_EQ(map.fabric.Find(At("node0003", 1))->speed, Speed::kHdr);
}

}  // namespace
}  // namespace mapperd::test
