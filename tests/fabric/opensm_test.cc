// Living with OpenSM: taking over and going back, restarts and failovers, LIDs and settings.

#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "core/verify/balance.h"
#include "fmt/core.h"
#include "libmapclient/include/mapclient.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

class OpenSmTest : public SiteTest {
 protected:
  void Restart(const std::string& config) {
    const int ups = site().opensm().subnet_ups();
    Must(site().StartOpenSm(config).WaitForSubnetUp(ups + 1));
  }

  // What the switches hold, by the stock tools.
  Map Found() {
    Map map{.fabric = Must(sim().ReadFabric(site().head()))};
    map.routing.routes = RoutesFromTables(map.fabric, Must(sim().ReadTables(site().head())));
    return map;
  }

  // The port GUID that libmapclient gives for a LID, or zero.
  Guid ClientsOwnerOf(Lid lid) {
    mapc_snapshot* snapshot = nullptr;
    EXPECT_EQ(mapc_snapshot_open(site().run_dir().c_str(), &snapshot), MAPC_OK);
    std::uint32_t host = 0;
    std::uint32_t index = 0;
    mapc_port port{};
    if (mapc_snapshot_find_lid(snapshot, Raw(lid), &host, &index) == MAPC_OK) {
      EXPECT_EQ(mapc_snapshot_port(snapshot, host, index, &port, sizeof port), MAPC_OK);
    }
    mapc_snapshot_close(snapshot);
    return Guid{port.guid};
  }

  void ExpectEveryoneReachable(const Map& map) {
    ExpectSafeAndInSwitches(map);
    const Fabric live = Must(sim().ReadFabric(site().head()));
    for (const EndPort* host : HostsInLeafOrder(live)) {
      EXPECT_EQ(ClientsOwnerOf(host->lid), host->guid);
    }
    EXPECT_EQ(StartJobs(map).Take().lost, 0U);
  }

  // Runs `stock` under traffic, hands over to mapperd, cuts a link, and goes back. `after_cut`
  // may change the routes.
  void TakeOverAndGoBack(const std::string& stock, const std::string& engine,
                         const std::function<void()>& after_cut) {
    Must(site().StartOpenSm(stock).WaitForSubnetUp());
    ASSERT_EQ(site().opensm().CountInLog(engine + " tables configured"), 1);
    const Map found = Found();
    const std::vector<const EndPort*> hosts = HostsInLeafOrder(found.fabric);
    StartJobs(found, {hosts[0]->id.node, hosts[hosts.size() / 2]->id.node});

    site().StartDaemon();
    WaitForProblem("has no mapperd plug-in");
    EXPECT_FALSE(site().Status()->installed);
    site().StartOpenSm();
    const Map adopted = site().Settle(whole());
    EXPECT_EQ(Compare(found, adopted), Disturbance());
    EXPECT_EQ(site().EntriesDifferingFrom(adopted), 0U);
    EXPECT_EQ(jobs().Take().lost, 0U);
    WaitForNote("`mapctl rebalance` would take the balance from");

    const Node& leaf = adopted.fabric.SwitchAt(*hosts[hosts.size() / 2]->row);
    const auto uplink = std::ranges::find_if(leaf.ports, [&](const Port& port) {
      return port.peer && adopted.fabric.RowOf(port.peer->node);
    });
    Must(sim().Unlink(*uplink->peer));
    const Map repaired = site().Settle(Without(*uplink->peer));
    EXPECT_GT(Compare(adopted, repaired).broken, 0U);
    EXPECT_EQ(Compare(adopted, repaired).excess, 0U);
    EXPECT_EQ(Verify(repaired.fabric, repaired.routing.routes).hosts.unreachable, 0U);
    EXPECT_EQ(jobs().Take(adopted, repaired.fabric).lost_unharmed, 0U);
    EXPECT_EQ(jobs().Take().lost, 0U);
    after_cut();

    // Stock OpenSM writes its own routes in no safe order, so only the end is judged.
    site().StartDaemon("");
    Restart(stock);
    jobs().Take();
    EXPECT_EQ(jobs().Take().lost, 0U);
    const Map theirs = Found();
    site().WaitForMap("the stock tables", [&](const Map& map) {
      return map.mode == Mode::kObserve && Compare(theirs, map) == Disturbance();
    });
  }

  std::unique_ptr<OpenSm> StartSecond(const std::string& config) {
    return Must(OpenSm::Start(sim(), Named("node0090"), site().OpenSmOptionsFor(config)));
  }

  std::unique_ptr<OpenSm> StartStandby() {
    auto standby =
        StartSecond(std::string(kWithPlugin) +
                    "sm_priority 1\nsminfo_polling_timeout 300\npolling_retry_number 2\n");
    Must(standby->WaitForLog("STANDBY"));
    Must(standby->WaitForLog("connected to the daemon"));
    return standby;
  }

  // An entry of OpenSM's guid2lid file.
  std::string Guid2Lid(const char* host, int lid) {
    const Guid port = whole().Find(Named(host))->port(PortNum{1}).guid;
    return fmt::format("{} {:#06x} {:#06x}\n\n", ToString(port), lid, lid);
  }

  void ExpectSafe() {
    ExpectSafeAndInSwitches(site().ActiveMap());
    EXPECT_EQ(site().Status()->problems, "");
  }
};

TEST_F(OpenSmTest, TakesOverFromFtree) {
  Make();
  TakeOverAndGoBack("routing_engine ftree\n", "ftree", [&] { ExpectSafe(); });
}

TEST_F(OpenSmTest, TakesOverFromUpdn) {
  Make();
  TakeOverAndGoBack("routing_engine updn\n", "updn", [&] { ExpectSafe(); });
}

TEST_F(OpenSmTest, TakesOverFromMinhopOnSeleneAndKeepsItsCreditLoopUntilForced) {
  SKIP_WITHOUT_SITE_FILES();
  Make(SiteFabric("selene-compute-hdr.ibnet"));
  TakeOverAndGoBack("routing_engine minhop\n", "minhop", [&] {
    WaitForProblem("credit loop");
    const Map before = site().ActiveMap();
    EXPECT_THAT(site().Mapctl({"rebalance"}).errors, HasSubstr("--force"));
    EXPECT_EQ(site().Status()->epoch, before.epoch);
    Mapctl({"rebalance", "--force", "--wait", "--timeout", "5m"});
    ExpectSafe();
    const Map after = site().ActiveMap();
    EXPECT_GT(ScoreBalance(after.fabric, after.routing.routes).random,
              ScoreBalance(before.fabric, before.routing.routes).random + 0.05);
    std::cout << "probes lost in the forced rebalance: " << jobs().Take().lost << "\n";
  });
}

TEST_F(OpenSmTest, RoutesThatStockOpenSmMadeMeanwhileAreTakenOverAgain) {
  Make().BringUp();
  Restart("routing_engine minhop\n");
  WaitForProblem("has no mapperd plug-in");
  EXPECT_FALSE(site().Status()->installed);
  const Map found = Found();
  StartJobs(found);
  site().StartOpenSm();
  EXPECT_EQ(Compare(found, site().Settle(whole())), Disturbance());
  EXPECT_EQ(jobs().Take().lost, 0U);
}

TEST_F(OpenSmTest, ARestartChangesNoRouteWithOrWithoutTheDaemon) {
  const Map first = Make().BringUp();
  Must(sim().Clear(Named("node0050")));
  const Map away = site().Settle(Without(Named("node0050")));
  StartJobs(away);
  Restart(kWithPlugin);
  EXPECT_EQ(site().Settle(away.fabric).routing, first.routing);

  const int warnings = site().opensm().CountInLog("repairs have stopped");
  site().daemon().Stop(SIGKILL);
  Must(site().opensm().WaitForLog("repairs have stopped", warnings + 1));
  Restart(kWithPlugin);
  EXPECT_EQ(jobs().Take().lost, 0U);
  // Even the absent host's entries have lasted.
  const int ups = site().opensm().sweeps();
  Must(sim().ReLink(Named("node0050")));
  Must(site().opensm().WaitForSweeps(ups + 1));
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);
  EXPECT_EQ(StartJobs(first).Take().lost, 0U);
}

TEST_F(OpenSmTest, AStandbyTakesOverWithTheRoutesAndTheLidsOfHostsThatAreDown) {
  Make().StartDaemon();
  site().StartOpenSm(std::string(kWithPlugin) + "sm_priority 9\n");
  const Map first = site().Settle(whole());
  const auto standby = StartStandby();
  const std::array down = {Named("node0010"), Named("node0050")};
  for (const Guid host : down) Must(sim().Clear(host));
  const Map away = site().Settle(WithoutNodes(whole(), down));
  StartJobs(away);

  Must(site().opensm().Kill());
  Must(standby->WaitForSubnetUp());
  // In the opposite order, so that a master that knew nothing of them would swap their LIDs.
  Must(sim().ReLink(down[1]));
  site().Settle(Without(down[0]));
  Must(sim().ReLink(down[0]));
  const Map back = site().Settle(whole());
  EXPECT_EQ(jobs().Take().lost, 0U);
  EXPECT_EQ(back.routing, first.routing);
  EXPECT_EQ(LidOf(back, "node0010"), LidOf(first, "node0010"));
  EXPECT_EQ(LidOf(back, "node0050"), LidOf(first, "node0050"));
  ExpectEveryoneReachable(back);

  Must(sim().Unlink(At("leaf006", 6)));
  ExpectSafeAndInSwitches(site().Settle(Without(At("leaf006", 6))));
}

TEST_F(OpenSmTest, AStandbysStaleLidsAreNotPutOnRunningHostsAndItHandsBack) {
  const std::string master = std::string(kWithPlugin) + "sm_priority 9\n";
  Make().StartDaemon();
  site().StartOpenSm(master);
  const Map first = site().Settle(whole());
  const auto standby = StartStandby();
  Must(ReplaceFile(standby->directory() / "guid2lid", Guid2Lid("node0010", 700)));
  StartJobs(first);

  site().opensm().process().Stop();
  EXPECT_THAT(site().opensm().Log(), HasSubstr("Exiting SM"));
  Must(standby->WaitForSubnetUp());
  site().WaitForMap("the standby",
                    [&](const Map& map) { return map.fabric.managers().size() == 1; });
  Restart(master);
  Must(sim().Unlink(At("leaf006", 6)));
  const Map repaired = site().Settle(Without(At("leaf006", 6)));
  EXPECT_EQ(LidOf(repaired, "node0010"), LidOf(first, "node0010"));
  EXPECT_EQ(Compare(first, repaired).excess, 0U);
  EXPECT_EQ(jobs().Take(first, repaired.fabric).lost_unharmed, 0U);
  ExpectSafeAndInSwitches(repaired);
}

TEST_F(OpenSmTest, TakesOverFromARunningMasterThatHandsOverLate) {
  Must(Make()
           .StartOpenSm("routing_engine ftree\nsweep_on_trap FALSE\nsweep_interval 0\n")
           .WaitForSubnetUp());
  const Map found = Found();
  StartJobs(found);
  site().StartDaemon();
  const auto successor = StartSecond(std::string(kWithPlugin) + "sm_priority 9\n");
  // The trap by which a standby asks a master of lower priority for the subnet.
  Must(site().opensm().WaitForLog("ChangeFlags 0x0008"));
  site().opensm().process().Signal(SIGHUP);
  Must(successor->WaitForSubnetUp());
  EXPECT_EQ(Compare(found, site().Settle(whole())), Disturbance());
  EXPECT_EQ(jobs().Take().lost, 0U);
}

TEST_F(OpenSmTest, AStandbyThatHangsStopsNoSweep) {
  Make().StartDaemon();
  site().StartOpenSm(std::string(kWithPlugin) + "sm_priority 9\n");
  site().Settle(whole());
  const auto standby = StartStandby();
  site().WaitForMap("the standby",
                    [](const Map& map) { return map.fabric.managers().size() == 2; });
  standby->process().Signal(SIGSTOP);
  Must(sim().Clear(Named("node0050")));
  site().Settle(Without(Named("node0050")));
  Must(sim().ReLink(Named("node0050")));
  ExpectSafeAndInSwitches(site().Settle(whole()));
}

// A master hands over in the middle of a sweep, which therefore never ends.
TEST_F(OpenSmTest, ChecksThatWaitForASweepGoOnAfterAHandOver) {
  Make().BringUp();
  const auto successor = StartSecond("routing_engine ftree\nsm_priority 9\n");
  Must(successor->WaitForSubnetUp());
  WaitForProblem("node0090 HCA-1 port 1 has no mapperd plug-in");
  EXPECT_THAT(site().DaemonLog(), Not(HasSubstr("node0128 HCA-1 port 1 has no mapperd plug-in")));
  Must(sim().Baselid(At("node0020", 1), Lid{777}));
  site().WaitFor("an audit", [&] { return LidOf(site().ActiveMap(), "node0020") == Lid{777}; });
}

TEST_F(OpenSmTest, AChangeMadeWhileOpenSmIsAwayIsInstalledWhenItReturns) {
  Make().BringUp();
  Must(site().opensm().Kill());
  WaitForProblem("start OpenSM");
  Mapctl({"drain", "switch", "spine007"});
  Mapctl({"rebalance"});
  for (const char* verb : {"freeze", "thaw", "freeze"}) Mapctl({verb});
  site().WaitFor("the last epoch",
                 [&] { return site().History()[0].epoch == site().Status()->epoch; });
  const Map wanted = site().ActiveMap();
  site().StartOpenSm();
  const Map map = site().Settle(whole());
  EXPECT_EQ(map.routing, wanted.routing);
  ExpectSafeAndInSwitches(map);
}

TEST_F(OpenSmTest, ATableThatCannotBeReadAtARestartIsTriedThriceAndThenRestored) {
  const Map first = Make().BringUp();
  site().daemon().Stop();
  const auto refuse_tables = [&](int percent) {
    Must(sim().Console(fmt::format("Error \"S-{:016x}\" {} 0x19", Raw(Named("leaf020")), percent)));
  };
  refuse_tables(100);
  const int ups = site().opensm().subnet_ups();
  const std::uint64_t writes = Writes();
  site().opensm_tap().stall_after = writes;
  Must(site().StartOpenSm().WaitForLog("sweeping again", 2));
  Must(site().opensm().WaitForLog("count as blank"));
  EXPECT_EQ(Writes(), writes);
  refuse_tables(0);
  site().opensm_tap().stall_after = Tap::kNever;
  Must(site().opensm().WaitForSubnetUp(ups + 1));
  site().StartDaemon();
  EXPECT_EQ(site().Settle(whole()).routing, first.routing);
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);
}

TEST_F(OpenSmTest, TheOpenSmOfAnotherSubnetIsIgnored) {
  const Map first = Make().BringUp();
  FabricBuilder builder;
  for (int i = 0; i < 200; ++i) builder.AddHost("unused");  // So that no GUID is the same.
  const Guid only_switch = builder.AddSwitch("elsewhere", 4);
  for (const char* name : {"a", "b"}) builder.Connect(only_switch, builder.AddHost(name));
  const Fabric built = builder.Build();
  Site other(ReachableFrom(built, only_switch));
  const Map others = other.BringUp();
  other.daemon().Stop();

  // It reads the same opensm.conf and environment, as under Debian's PORTS=ALL.
  const int ups = other.opensm().subnet_ups();
  OpenSmOptions options = other.OpenSmOptionsFor(kWithPlugin);
  options.environment["MAPPERD_RUN_DIR"] = site().run_dir();
  Must(other.opensm().Restart(options));
  Must(other.opensm().WaitForSubnetUp(ups + 1));
  WaitForProblem("is not on this subnet");
  Must(sim().Unlink(At("leaf006", 6)));
  ExpectSafeAndInSwitches(site().Settle(Without(At("leaf006", 6))));
  other.opensm().process().Signal(SIGHUP);
  Must(other.opensm().WaitForSubnetUp(ups + 2));
  EXPECT_EQ(other.EntriesDifferingFrom(others), 0U);
}

TEST_F(OpenSmTest, AHostReturnsWithANewLidAndItsOldOneGoesToAnotherPort) {
  const Map first = Make().BringUp();
  const Lid old_lid = LidOf(first, "node0050");
  const Lid others_lid = LidOf(first, "node0010");
  Must(sim().Clear(Named("node0050")));
  site().Settle(Without(Named("node0050")));
  StartJobs(first);

  // An admin gives the absent host's LID to another port, and that host a new one.
  Must(site().opensm().Kill());

  Must(ReplaceFile(site().opensm().directory() / "guid2lid",
                   Guid2Lid("node0010", Raw(old_lid)) + Guid2Lid("node0050", 700)));
  Restart(kWithPlugin);
  site().WaitForMap("the LID's new owner",
                    [&](const Map& map) { return LidOf(map, "node0010") == old_lid; });
  EXPECT_EQ(ClientsOwnerOf(others_lid), Guid{});
  Must(sim().ReLink(Named("node0050")));
  const Map back = site().Settle(whole());
  EXPECT_EQ(LidOf(back, "node0050"), Lid{700});
  EXPECT_EQ(back.routing, first.routing);
  const Fabric without_both =
      WithoutNodes(whole(), std::array{Named("node0010"), Named("node0050")});
  EXPECT_EQ(jobs().Take(first, without_both).lost_unharmed, 0U);
  ExpectEveryoneReachable(back);
}

TEST_F(OpenSmTest, AReplacedAdapterTakesOverTheOldOnesRoutes) {
  const Map first = Make().BringUp();
  StartJobs(first);
  const Guid old_adapter = Named("node0050");
  const Guid new_adapter{0x0002c90300abcd00};
  Must(sim().Clear(old_adapter));
  site().Settle(Without(old_adapter));
  Must(sim().SetGuid(old_adapter, new_adapter));
  Must(sim().ReLink(old_adapter));
  const Map map = site().Settle(whole());
  EXPECT_EQ(map.fabric.Find(old_adapter), nullptr);
  EXPECT_EQ(ClientsOwnerOf(LidOf(first, "node0050")), Guid{});
  const auto column = [](const Map& of, Guid node) {
    const Routes& routes = of.routing.routes;
    return *routes.columns[*routes.IndexOf({of.fabric.Find(node)->port(PortNum{1}).guid})];
  };
  EXPECT_EQ(column(map, new_adapter), column(first, old_adapter));
  EXPECT_EQ(Compare(first, map), Disturbance());
  EXPECT_EQ(jobs().Take(first, Without(old_adapter)).lost_unharmed, 0U);
  ExpectEveryoneReachable(map);
}

TEST_F(OpenSmTest, TheCacheAndTheFallbackAreOverridden) {
  Make();
  Must(site()
           .StartOpenSm("event_plugin_name mapperd-opensm\nrouting_engine mapperd,ftree\n"
                        "use_ucast_cache TRUE\n")
           .WaitForLog("No routing engine able"));
  EXPECT_EQ(Writes(), 0U);
  site().StartDaemon();
  site().Settle(whole());
  WaitForNote("use_ucast_cache");
  WaitForNote("another engine routes only if");
  Must(sim().Unlink(At("leaf006", 6)));
  ExpectSafeAndInSwitches(site().Settle(Without(At("leaf006", 6))));
}

TEST_F(OpenSmTest, AnotherEngineOrAPluginOfAnotherVersionIsShownAndNeverInstalled) {
  Make(FatTree2(4)).StartDaemon();
  site().StartOpenSm("event_plugin_name mapperd-opensm\nrouting_engine minhop\n");
  WaitForProblem("routes with another engine");
  EXPECT_FALSE(site().Status()->installed);

  // The same plug-in, as if built for another OpenSM.
  std::string plugin = Must(ReadFile(Built("lib/libmapperd-opensm.so"), 1 << 28));
  const std::size_t version = plugin.find("OpenSM 3.");
  ASSERT_NE(version, std::string::npos);
  plugin[version + 7] = '9';
  Must(ReplaceFile(sim().directory() / "libmapperd-opensm.so", plugin));
  OpenSmOptions options = site().OpenSmOptionsFor(kWithPlugin);
  options.library_path = sim().directory();
  Must(site().opensm().Restart(options));
  Must(site().opensm().WaitForLog("version mismatch"));
  WaitForProblem("built for its own version");
  EXPECT_FALSE(site().Status()->installed);
}

}  // namespace
}  // namespace mapperd::test
