// The daemon's life: starting, dying, observing, and what it says when it cannot work.

#include <thread>

#include "core/fabric/pruning.h"
#include "libmapclient/include/mapclient.h"
#include "mapperd/store/store.h"
#include "tests/fabric/site_test.h"
#include "tools/sim/logs.h"

namespace mapperd::test {
namespace {

using DaemonTest = SiteTest;

TEST_F(DaemonTest, WaitsForASubnetManagerAndSaysSoOnce) {
  Make().StartDaemon();
  WaitForProblem("start OpenSM");
  site().WaitForStatus("a map", [](const SiteStatus& status) { return status.epoch != Epoch{}; });
  EXPECT_FALSE(site().Status()->installed);
  EXPECT_EQ(site().Mapctl({"status"}).status, 1);

  site().StartOpenSm();
  ExpectSafeAndInSwitches(site().Settle(whole()));
  Mapctl({"status", "--wait"});
  EXPECT_EQ(CountOf(site().DaemonLog(), "start OpenSM"), 1);
  EXPECT_EQ(site().daemon().Stop(), 0);
  EXPECT_EQ(site().daemon_tap().sets, 0U);
}

TEST_F(DaemonTest, OpenSmKeepsAColdFabricInInitUntilTheDaemonComes) {
  Must(Make().StartOpenSm().WaitForLog("ports stay in Init"));
  EXPECT_EQ(Writes(), 0U);
  site().StartDaemon();
  ExpectSafeAndInSwitches(site().Settle(whole()));
}

TEST_F(DaemonTest, RoutesEveryLidOfAPortWithLmc) {
  Make().StartDaemon();
  site().StartOpenSm(std::string(kWithPlugin) + "lmc 2\n");
  site().Settle(whole());
  const Map map = site().WaitForMap("four LIDs for each host", [](const Map& next) {
    return next.routing.routes.destinations.size() == 80 + 4 * 128;
  });
  ExpectSafeAndInSwitches(map);
}

TEST_F(DaemonTest, AHostsRebootWritesNoBlockAndLosesNoProbeBetweenOthers) {
  const Map first = Make().BringUp();
  StartJobs(first);
  const std::uint64_t writes = Writes();
  ASSERT_GT(writes, 0U);
  // The last has the highest LID but for the head's, and its leaf traps to OpenSM directly.
  for (const char* host : {"node0002", "node0050", "node0127"}) {
    const int sweeps = site().opensm().sweeps();
    Must(sim().Clear(Named(host)));
    site().Settle(Without(Named(host)));
    Must(site().opensm().WaitForSweeps(sweeps + 1));
    Must(sim().ReLink(Named(host)));
    const Map back = site().Settle(whole());
    const Jobs::Tally tally = jobs().Take(first, Without(Named(host)));
    EXPECT_GT(tally.lost, 0U);
    EXPECT_EQ(tally.lost_unharmed, 0U);
    EXPECT_EQ(back.routing, first.routing);
    EXPECT_EQ(jobs().Take().lost, 0U);
  }
  EXPECT_EQ(Writes(), writes);
  EXPECT_GE(site().opensm().CountInLog("using cached routing"), 6);
}

TEST_F(DaemonTest, AfterAKillItWritesOnlyWhatWasNotYetInstalled) {
  const Map first = Make().BringUp();
  StartJobs(first);
  const std::uint64_t at_start = Writes();
  Mapctl({"drain", "switch", "spine007", "--wait"});
  const std::uint64_t whole_change = Writes() - at_start;
  const Routes drained = site().ActiveMap().routing.routes;
  ASSERT_GT(site().History()[0].waves, 1U);

  Tap& tap = site().opensm_tap();
  for (const std::uint64_t part : {std::uint64_t{0}, whole_change / 2, whole_change - 1}) {
    Mapctl({"undrain", "switch", "spine007", "--wait"});
    const std::uint64_t before = Writes();
    tap.stall_after = before + part;
    const Epoch committed{Raw(site().Status()->epoch) + 1};
    Mapctl({"drain", "switch", "spine007"});
    site().WaitFor("the writes to stall", [&] { return Writes() == tap.stall_after; });
    site().daemon().Stop(SIGKILL);
    tap.stall_after = Tap::kNever;
    site().StartDaemon();
    const Map map = site().Settle(whole());
    EXPECT_EQ(map.epoch, committed);
    EXPECT_EQ(map.routing.routes, drained);
    EXPECT_EQ(Writes() - before, whole_change);
    ExpectSafeAndInSwitches(map);
  }
  EXPECT_EQ(jobs().Take().lost, 0U);
}

TEST_F(DaemonTest, SurvivesKillsAtRandomMomentsOfARepair) {
  const Map first = Make().BringUp();
  std::mt19937_64 random(1);
  const std::vector<PortId> cables = SwitchCables(whole());
  Epoch epoch = first.epoch;
  for (int round = 0; round < 6; ++round) {
    const PortId cable = cables[random() % cables.size()];
    Must(sim().Unlink(cable));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 12'000));  // The moment.
    site().StartDaemon();
    const Map repaired = site().Settle(Without(cable));
    EXPECT_GT(repaired.epoch, std::exchange(epoch, repaired.epoch));
    EXPECT_EQ(Compare(first, repaired).excess, 0U);
    ExpectSafeAndInSwitches(repaired);
    Must(sim().ReLink(cable));
    EXPECT_EQ(Compare(first, site().Settle(whole())), Disturbance());
  }
}

TEST_F(DaemonTest, ObservesStockOpenSmAndFollowsItsChanges) {
  Must(Make().StartOpenSm("routing_engine ftree\n").WaitForSubnetUp());
  site().StartDaemon("probe_rate = 20_000");  // Only the slowest check finds a meddled entry.
  const Map first = site().Settle(whole());
  EXPECT_EQ(first.mode, Mode::kObserve);
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);
  Mapctl({"status"});
  EXPECT_THAT(site().Mapctl({"freeze"}).errors, HasSubstr("only observes"));

  const PortId cable = At("leaf005", 6);
  Must(sim().Unlink(cable));
  Must(sim().Clear(Named("node0050")));
  const FabricCounts census = Count(WithoutNodes(Without(cable), std::array{Named("node0050")}));
  site().WaitForMap("the master's new tables", [&](const Map& map) {
    return Count(map.fabric) == census && Verify(map.fabric, map.routing.routes).SafeForHosts() &&
           site().EntriesDifferingFrom(map) == 0;
  });

  site().Meddle("entry", Named("leaf009"), {std::to_string(Raw(LidOf(first, "node0001"))), "255"});
  WaitForProblem("4 pairs of hosts cannot reach each other");
  EXPECT_GT(site().Status()->probes_sent, 0U);
  EXPECT_EQ(site().daemon_tap().sets, 0U);
}

TEST_F(DaemonTest, AClientWatchesEpochsAndOutlivesTheDaemon) {
  const Map first = Make().BringUp();
  mapc_snapshot* snapshot = nullptr;
  ASSERT_EQ(mapc_snapshot_open(site().run_dir().c_str(), &snapshot), MAPC_OK);
  mapc_watch* watch = nullptr;
  ASSERT_EQ(mapc_watch_open(site().run_dir().c_str(), snapshot, &watch), MAPC_OK);
  const auto port_of = [&](const char* name) {
    std::uint32_t host = 0;
    mapc_port port{};
    EXPECT_EQ(mapc_snapshot_find_name(snapshot, name, &host), MAPC_OK);
    EXPECT_EQ(mapc_snapshot_port(snapshot, host, 0, &port, sizeof port), MAPC_OK);
    return port;
  };
  EXPECT_EQ(port_of("node0050").state, MAPC_PORT_ACTIVE);

  Must(sim().Clear(Named("node0050")));
  while (port_of("node0050").state != MAPC_PORT_DOWN) {
    mapc_snapshot_close(snapshot);
    ASSERT_EQ(mapc_watch_next(watch, 60'000, &snapshot), MAPC_OK);
  }
  site().daemon().Stop(SIGKILL);
  mapc_snapshot_close(snapshot);
  ASSERT_EQ(mapc_snapshot_open(site().run_dir().c_str(), &snapshot), MAPC_OK);
  EXPECT_EQ(port_of("node0007").lid, Raw(LidOf(first, "node0007")));
  mapc_snapshot_close(snapshot);
  mapc_watch_close(watch);
}

TEST_F(DaemonTest, ServesTheLastMapWhileItsOwnLinkIsDown) {
  const Map first = Make().BringUp();
  Must(sim().Unlink(site().head()));
  WaitForProblem("down");
  EXPECT_EQ(site().ActiveMap().fabric, first.fabric);
  Must(sim().ReLink(site().head()));
  site().StartOpenSm();  // ibsim clears the IsSM bit of a port that it relinks.
  site().WaitForStatus("the link",
                       [](const SiteStatus& status) { return status.problems.empty(); });
  EXPECT_EQ(site().Settle(whole()).routing.routes, first.routing.routes);
}

TEST_F(DaemonTest, ANameLastsOnlyWhileTheNameMapGivesIt) {
  Must(Make(FatTree2(4)).StartOpenSm("").WaitForSubnetUp());
  const std::filesystem::path names = sim().directory() / "names";
  Must(ReplaceFile(names, ToString(Named("node0001")) + " \"login\xe2\x80\xae mlx5_0\"\n"));
  site().StartDaemon("node_name_map = '" + names.string() + "'");
  site().Settle(whole());
  EXPECT_THAT(Mapctl({"links"}), HasSubstr(R"(login\xe2\x80\xae mlx5_0)"));
  site().StartDaemon("");
  site().WaitForMap("the name to go", [&](const Map& map) {
    return map.fabric.Find(Named("node0001"))->mapped_name.empty();
  });
}

TEST_F(DaemonTest, ObservingLiftsDrainsAndSaysThatNobodyRepairs) {
  Make(FatTree2(8)).BringUp();
  Mapctl({"drain", "switch", "spine001", "--wait"});
  site().StartDaemon("");
  WaitForProblem("no fault is repaired");
  site().WaitForMap("no drain", [](const Map& map) { return map.policy == Policy(); });
  site().StartOpenSm("");
  site().WaitForStatus("no problem",
                       [](const SiteStatus& status) { return status.problems.empty(); });
}

class RefusalTest : public SiteTest {
 protected:
  // The daemon must fail with one line.
  std::string Refusal(const std::string& settings) {
    const Finished outcome = Must(test::Run(site().DaemonCommand(settings)));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(CountOf(outcome.errors, "\n"), 1) << outcome.errors;
    return outcome.errors;
  }
};

TEST_F(RefusalTest, AMisspeltSettingASecondDaemonAndADamagedStore) {
  const Map first = Make(FatTree2(4)).BringUp();
  EXPECT_THAT(Refusal("hold_dwon = '1s'"), testing::ContainsRegex(":2: .*hold_dwon.*hold_down"));
  EXPECT_THAT(Refusal("node_name_map = '/nowhere'"), HasSubstr("/nowhere"));
  EXPECT_THAT(Refusal(""), HasSubstr(std::to_string(site().daemon().pid())));
  EXPECT_EQ(site().ActiveMap(), first);

  ASSERT_EQ(site().daemon().Stop(), 0);
  const std::filesystem::path store = site().state_dir() / kStoreFile;
  const std::string whole_store = Must(ReadFile(store, 1 << 24));
  const std::string damaged = whole_store.substr(0, whole_store.size() / 2);
  Must(ReplaceFile(store, damaged));
  EXPECT_THAT(Refusal(""), testing::AllOf(HasSubstr(store.string()), HasSubstr("damaged")));
  EXPECT_TRUE(Must(ReadFile(store, 1 << 24)) == damaged);

  // With the store moved aside, the routes are taken from the switches and epochs go on rising.
  std::filesystem::remove_all(site().state_dir());
  const std::uint64_t writes = Writes();
  site().StartDaemon();
  const Map map = site().Settle(whole());
  EXPECT_GT(map.epoch, first.epoch);
  EXPECT_EQ(map.routing.routes, first.routing.routes);
  EXPECT_EQ(Writes(), writes);
}

TEST_F(RefusalTest, AnAdapterThatIsNotThereIsNamedOnceAndWaitedFor) {
  Make(FatTree2(4)).StartDaemon("adapter = 'mlx5_9'");
  WaitForProblem("mlx5_9");
  EXPECT_EQ(site().Mapctl({"hosts"}).status, 1);
  EXPECT_EQ(site().daemon().Stop(), 0);
  EXPECT_EQ(CountOf(site().DaemonLog(), "mlx5_9"), 1);
}

}  // namespace
}  // namespace mapperd::test
