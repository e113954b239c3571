// The daemon's probes beside real OpenSM, when a switch is slow, stalled, lossy or protected.
#include "fmt/core.h"
#include "tests/fabric/probing/probed_site_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

// ft2-32: leaf001 to leaf008 have hosts on ports 1 to 4 and spines on 5 to 8. The head is on
// leaf008, and its shortest routes to the other leaves cross spine001.
class ProbingTest : public ProbedSiteTest {
 protected:
  void BringUp(Mode mode, const std::string& settings = "") {
    Make(FatTree2(8));
    Start(mode, "", settings);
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

  // OpenSM creates them empty, and fills them after its first sweep.
  void WaitForKeyFiles() {
    const std::filesystem::path folder = site().opensm().directory();
    site().WaitFor("OpenSM's files", [&] {
      return !is_empty(folder / "neighbors") && !is_empty(folder / "guid2mkey");
    });
  }

  // Returns once the daemon has a map of the whole fabric. Fails at once if it refuses to start.
  void ExpectDiscovery() {
    site().WaitFor("a map or a refusal", [&] {
      const std::optional<SiteStatus> status = site().Status();
      if (!status) return !site().daemon().Running();
      return status->epoch > Epoch{} || !status->problems.empty();
    });
    ASSERT_TRUE(site().daemon().Running()) << site().DaemonLog();
    ASSERT_EQ(site().Status()->problems, "");
    WaitForTablesOf(whole());
  }
};

class EitherModeTest : public ProbingTest, public testing::WithParamInterface<Mode> {};

TEST_P(EitherModeTest, ShortStallsChangeNothing) {
  BringUp(GetParam(), kQuickSamples);
  EXPECT_EQ(StallAndRecover(Named("leaf003"), 300ms), "");
  EXPECT_EQ(StallAndRecover(Named("spine001"), 1000ms), "");
  EXPECT_EQ(site().Status()->epoch, first_.epoch);
  EXPECT_EQ(model().Counters().lft_sets, 0U);
  ExpectProbesWithinTheirLimits();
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
  WaitForKeyFiles();
  model().ResetCounters();
  site().StartDaemon(fmt::format("m_key_files = '{}'\n", opensm.directory().string()));
  site().Settle(whole());
  EXPECT_EQ(model().Counters(Program::kDaemon).key_violations, 0U);
}

// Upstream OpenSM gives all ports one key, so the test gives each port its own afterwards.
TEST_F(ProbingTest, EachPortMayHaveItsOwnKey) {
  OpenSm& opensm = Make(FatTree2(4)).StartOpenSm("sweep_interval 0\n");
  Must(opensm.WaitForSubnetUp());
  WaitForKeyFiles();
  const ScratchDir files;
  copy(opensm.directory() / "neighbors", files.path());
  std::string keys;
  for (const EndPort& end : whole().end_ports()) {
    model().SetMKey(end.id, ~Raw(end.guid));
    keys += fmt::format("{} {:#018x}\n\n", ToString(end.guid), ~Raw(end.guid));
  }
  Must(ReplaceFile(files / "guid2mkey", keys));
  model().ResetCounters();
  site().StartDaemon(fmt::format("m_key_files = '{}'\n", files.path().string()));
  ExpectDiscovery();
  EXPECT_EQ(model().Counters(Program::kDaemon).key_violations, 0U);
}

class XdrTest : public ProbingTest, public testing::WithParamInterface<std::string> {};

TEST_P(XdrTest, EitherDeviceGivesTheMapTheCountersAndTheNotices) {
  Must(Make(FatTree2(4)).StartOpenSm("").WaitForSubnetUp());
  // LD_PRELOAD cannot name a path with a space, so the daemon finds this in its working folder.
  create_symlink(Built("test-bin/libmapperd-xdr.so"), sim().directory() / "xdr.so");
  Command command =
      site().DaemonCommand(fmt::format("adapter = '{}'\nprobe_timeout = '2s'\n", GetParam()));
  command.environment["LD_PRELOAD"].insert(0, "./xdr.so:");
  site().StartDaemon(std::move(command));
  ASSERT_NO_FATAL_FAILURE(ExpectDiscovery());
  const auto has_compared_counters = [&] {
    return Must(Must(ReaderAt(site().run_dir())).GetHealth()).ports_compared > 0;
  };
  ASSERT_TRUE(WaitWhileEpochsAdvance(has_compared_counters)) << site().Status()->notes;
  WaitForNote("through the subnet manager's notices");
}

INSTANTIATE_TEST_SUITE_P(Devices, XdrTest, testing::Values("mlx5_0", "smi0"),
                         [](const auto& device) { return device.param; });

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
