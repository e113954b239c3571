// Faults under LID-routed traffic.

#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "fmt/core.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

class FaultsTest : public SiteTest {
 protected:
  void BringUp(Fabric fabric = FatTree3(8)) {
    first_ = Make(std::move(fabric)).BringUp();
    StartJobs(first_);
  }

  // The fault has happened, and leaves `faulty`. Returns the repaired map.
  Map ExpectRepair(const Fabric& faulty) {
    const Map repaired = site().Settle(faulty);
    EXPECT_EQ(jobs().Take(first_, faulty).lost_unharmed, 0U);
    const Disturbance routes = Compare(first_, repaired);
    EXPECT_EQ(routes.moved, routes.broken);
    EXPECT_EQ(routes.excess, 0U);
    ExpectSafeAndInSwitches(repaired);
    // From now on only the hosts that are gone lose probes.
    EXPECT_EQ(jobs().Take(repaired, repaired.fabric).lost_unharmed, 0U);
    return repaired;
  }

  // The fault has been mended. Nothing is lost that `repaired` delivered.
  void ExpectHome(const Map& repaired) {
    const Map healed = site().Settle(whole());
    EXPECT_EQ(Compare(first_, healed), Disturbance());
    EXPECT_EQ(jobs().Take(repaired, repaired.fabric).lost_unharmed, 0U);
    EXPECT_EQ(jobs().Take().lost, 0U);
    ExpectSafeAndInSwitches(healed);
    first_ = healed;
  }

  // Returns how many host routes broke.
  template <typename Part>
  std::uint64_t FailAndReturn(Part part) {
    Must(sim().Unlink(part));
    const Map repaired = ExpectRepair(Without(part));
    const std::uint64_t broken = Compare(first_, repaired).broken;
    Must(sim().ReLink(part));
    ExpectHome(repaired);
    return broken;
  }

  Map first_;
};

TEST_F(FaultsTest, ALinkFailsAndReturns) {
  BringUp();
  EXPECT_GT(FailAndReturn(At("leaf006", 6)), 0U);
  EXPECT_GT(FailAndReturn(At("spine019", 7)), 0U);
  EXPECT_GT(FailAndReturn(At("leaf032", 5)), 0U);  // OpenSM's own way out.
  EXPECT_THAT(Mapctl({"history"}), HasSubstr("link down: leaf006 port 6 - spine006 port 2"));
}

TEST_F(FaultsTest, ALinkFailsAndReturnsWhileEveryNodeIsSlow) {
  first_ = Make(FatTree2(4)).BringUp();
  StartJobs(first_, {Named("node0001"), Named("node0004")});
  for (const int milliseconds : {2, 20}) {
    model().SetServiceTime(kEveryNode, std::chrono::milliseconds(milliseconds));
    EXPECT_GT(FailAndReturn(At("leaf002", 3)), 0U) << milliseconds << " ms";
  }
}

TEST_F(FaultsTest, TheRootsUplinkFailsAndReturns) {
  BringUp();
  ASSERT_EQ(first_.routing.order[0], Named("leaf001"));
  EXPECT_GT(FailAndReturn(At("leaf001", 6)), 0U);
}

TEST_F(FaultsTest, ASpineAndACoreFailAndReturn) {
  BringUp();
  EXPECT_GT(FailAndReturn(Named("spine006")), 0U);
  EXPECT_GT(FailAndReturn(Named("core003")), 0U);
  EXPECT_GT(FailAndReturn(Named("spine001")), 0U);  // Second in the order.
}

TEST_F(FaultsTest, ALeafAndTheRootFailAndReturnWithNoOtherRouteMoved) {
  BringUp();
  ASSERT_EQ(first_.routing.order[0], Named("leaf001"));
  EXPECT_EQ(FailAndReturn(Named("leaf010")), 0U);
  EXPECT_EQ(FailAndReturn(Named("leaf001")), 0U);
}

TEST_F(FaultsTest, ASwitchThatRebootsEmptyIsProgrammedBeforeItCarriesTraffic) {
  BringUp();
  Mapctl({"drain", "switch", "spine006", "--wait"});  // So that the wipe itself loses nothing.
  site().Meddle("wipe", Named("spine006"), {"4"});
  Must(sim().Clear(Named("spine006")));
  site().Settle(Without(Named("spine006")));
  Mapctl({"undrain", "switch", "spine006", "--wait"});
  Must(sim().ReLink(Named("spine006")));
  const Map healed = site().Settle(whole());
  EXPECT_EQ(Compare(first_, healed), Disturbance());
  ExpectSafeAndInSwitches(healed);
  EXPECT_EQ(jobs().Take().lost, 0U);
}

TEST_F(FaultsTest, ASwitchThatRebootsBetweenTwoSweepsIsProgrammedAgain) {
  BringUp();
  const Guid spine = Named("spine006");
  site().opensm().process().Signal(SIGSTOP);
  site().daemon().Signal(SIGSTOP);
  site().Meddle("wipe", spine, {"4"});
  Must(sim().Clear(spine));
  Must(sim().ReLink(spine));
  site().daemon().Signal(SIGCONT);
  site().opensm().process().Signal(SIGCONT);
  site().WaitForMap("the reboot", [](const Map& map) { return map.holds.size() == 8; });
  const Map healed = site().Settle(whole());
  EXPECT_EQ(jobs().Take(first_, Without(spine)).lost_unharmed, 0U);
  EXPECT_EQ(Compare(first_, healed), Disturbance());
  ExpectSafeAndInSwitches(healed);
  EXPECT_EQ(jobs().Take().lost, 0U);
}

TEST_F(FaultsTest, SwitchesReturnOneLinkAtATime) {
  BringUp();
  for (const char* name : {"leaf010", "spine006"}) {
    Must(sim().Unlink(Named(name)));
    const Map repaired = ExpectRepair(Without(Named(name)));
    for (int port = 8; port >= 1; --port) {
      Must(sim().ReLink(At(name, port)));
      site().WaitForMap("a link", [&](const Map& map) {
        return map.fabric.Find(At(name, port))->state == PortState::kActive;
      });
    }
    ExpectHome(repaired);
  }
}

TEST_F(FaultsTest, ANewLeafWhoseCablesComeOneByOneEndsUpUsingThemAll) {
  Make();
  const Guid leaf = Named("leaf010");
  for (int port = 5; port <= 8; ++port) Must(sim().Unlink(At("leaf010", port)));

  site().StartDaemon();
  site().StartOpenSm();
  const Map before = site().Settle(Without(leaf));
  Must(sim().ReLink(At("leaf010", 5)));
  const std::array later = {At("leaf010", 6), At("leaf010", 7), At("leaf010", 8)};
  StartJobs(site().Settle(WithoutLinks(whole(), later)));
  for (const PortId cable : later) Must(sim().ReLink(cable));
  const Map after = site().WaitForMap("routes on every uplink", [&](const Map& map) {
    std::map<int, int> routes;
    for (const EndPort* host : HostsInLeafOrder(map.fabric)) {
      const Routes& all = map.routing.routes;
      ++routes[Raw((*all.columns[*all.IndexOf({host->guid})])[*map.fabric.RowOf(leaf)])];
    }
    return std::min({routes[5], routes[6], routes[7], routes[8]}) >= 124 / 4 - 6;
  });
  EXPECT_EQ(Compare(before, after), Disturbance());
  EXPECT_EQ(jobs().Take().lost, 0U);
  ExpectSafeAndInSwitches(after);
}

TEST_F(FaultsTest, DriftIsReportedAndMended) {
  const Map map = Make().BringUp();
  site().Meddle("entry", Named("leaf009"), {std::to_string(Raw(LidOf(map, "node0001"))), "1"});
  WaitForNote("the table of leaf009 differed from the map in 1 block");
  site().Meddle("wipe", Named("core002"), {"4"});
  WaitForNote("the table of core002");
  site().WaitFor("the mend", [&] { return site().EntriesDifferingFrom(map) == 0; });
  EXPECT_EQ(site().Status()->blocks_mended, 5U);
  EXPECT_EQ(site().Status()->epoch, map.epoch);
}

TEST_F(FaultsTest, CablesMove) {
  BringUp();
  // Two uplinks of a leaf change places, and then two hosts do.
  for (const auto& [a, b] : {std::pair(At("leaf006", 5), At("leaf006", 6)),
                             std::pair(At("leaf003", 1), At("leaf020", 2))}) {
    const PortId peer_of_a = *first_.fabric.Find(a)->peer;
    const PortId peer_of_b = *first_.fabric.Find(b)->peer;
    Must(sim().Unlink(a));
    Must(sim().Unlink(b));
    // Seen alone, the second cable would be a new one, and would take its share of the routes.
    site().daemon().Signal(SIGSTOP);
    Must(sim().Link(a, peer_of_b));
    Must(sim().Link(b, peer_of_a));
    site().daemon().Signal(SIGCONT);
    site().WaitForMap("the moved cables", [&](const Map& map) {
      return map.fabric.Find(a)->peer == peer_of_b && map.fabric.Find(b)->peer == peer_of_a;
    });
    const Map moved = site().Settle(whole());
    const Fabric unplugged = WithoutLinks(Present(first_.fabric), std::array{a, b});
    EXPECT_EQ(jobs().Take(first_, unplugged).lost_unharmed, 0U);
    EXPECT_EQ(jobs().Take().lost, 0U);
    EXPECT_EQ(Compare(first_, moved).excess, 0U);
    ExpectSafeAndInSwitches(moved);
    first_ = moved;
  }
}

TEST_F(FaultsTest, NewHostsANewLeafAndANewSpineArrive) {
  Make();
  const std::array late = {Named("node0007"), Named("leaf010"), Named("core005")};
  for (const Guid node : late) Must(sim().Unlink(node));
  site().StartDaemon();
  site().StartOpenSm();
  const Map before = site().Settle(WithoutNodes(whole(), late));
  StartJobs(before);
  for (const Guid node : late) Must(sim().ReLink(node));
  // Only the routes that the new core takes over may move.
  const auto carried = [&](const Map& map) {
    return Compare(map, Repaired(map, Without(late[2]))).broken;
  };
  site().Settle(whole());
  const Map after =
      site().WaitForMap("routes on the core", [&](const Map& map) { return carried(map) > 0; });
  EXPECT_EQ(jobs().Take().lost, 0U);
  Map without_core = after;
  without_core.fabric = Remember(after.fabric, Without(late[2]), Time(), std::chrono::days(1));
  EXPECT_EQ(Compare(before, without_core).moved, 0U);
  ExpectSafeAndInSwitches(after);
  EXPECT_EQ(StartJobs(after).Take().lost, 0U);
}

TEST_F(FaultsTest, ALinkFlapsFiftyTimesAndAnotherUplinkIsCutMeanwhile) {
  BringUp();
  const PortId flapping = At("leaf006", 6);
  const PortId other = At("leaf006", 7);
  const auto wait_until = [&](PortId link, bool up) {
    return site().WaitForMap(
        "a link's change", [&](const Map& map) { return map.fabric.Find(link)->LinkIsUp() == up; });
  };
  Must(sim().Unlink(flapping));
  Map map = ExpectRepair(Without(flapping));
  for (int flap = 1; flap <= 50; ++flap) {
    Must(sim().ReLink(flapping));
    wait_until(flapping, true);
    Must(sim().Unlink(flapping));
    wait_until(flapping, false);
    if (flap != 25) continue;
    // By now OpenSM drops this switch's traps.
    EXPECT_THAT(site().opensm().CountInLog("SM class trap 128"),
                testing::AllOf(testing::Gt(0), testing::Lt(flap)));
    EXPECT_EQ(jobs().Take().lost, 0U);
    Must(sim().Unlink(other));
    const Map cut = wait_until(other, false);
    EXPECT_EQ(jobs().Take(map, cut.fabric).lost_unharmed, 0U);
    EXPECT_EQ(Compare(map, cut).excess, 0U);
    map = cut;
  }
  EXPECT_EQ(jobs().Take().lost, 0U);
  const Map last = site().ActiveMap();
  EXPECT_EQ(Compare(map, last), Disturbance());
  EXPECT_THAT(last.holds, testing::Contains(Hold{flapping, 51, true}));
  ExpectSafeAndInSwitches(last);
}

TEST_F(FaultsTest, AFaultWhoseTrapsAreLostIsFoundByPolling) {
  BringUp();
  site().StartOpenSm(std::string(kWithPlugin) + "sweep_interval 0\n");
  Must(site().opensm().WaitForSubnetUp(site().opensm().subnet_ups() + 1));
  site().Settle(whole());
  // Both ends' traps would leave by the cable itself, or by a switch that has no way to OpenSM.
  const std::string manager = std::to_string(Raw(LidOf(first_, "node0128")));
  const PortId cable = At("spine019", 7);
  const PortId peer = *whole().Find(cable)->peer;
  site().daemon().Signal(SIGSTOP);  // Or it would mend the drift first.
  site().Meddle("entry", cable.node, {manager, "255"});
  site().Meddle("entry", peer.node, {manager, "255"});
  const int traps = site().opensm().CountInLog("num:128");
  Must(sim().Unlink(cable));
  site().daemon().Signal(SIGCONT);
  const Map repaired = site().Settle(Without(cable));
  EXPECT_EQ(site().opensm().CountInLog("num:128"), traps);
  EXPECT_EQ(Compare(first_, repaired).excess, 0U);
  site().WaitFor("the tables", [&] { return site().EntriesDifferingFrom(repaired) == 0; });
}

TEST_F(FaultsTest, AWriteThatFailsIsShownAndPlannedAgain) {
  BringUp();
  const std::string refuse = fmt::format("Error \"S-{:016x}\" {{}} 0x19", Raw(Named("leaf020")));
  Must(sim().Console(fmt::format(fmt::runtime(refuse), 100)));
  const PortId cable = At("leaf006", 6);
  Must(sim().Unlink(cable));
  WaitForProblem("leaf020 does not take its table");
  EXPECT_FALSE(site().Status()->installed);
  Must(sim().Console(fmt::format(fmt::runtime(refuse), 0)));
  ExpectRepair(Without(cable));
  EXPECT_EQ(site().Status()->problems, "");
}

TEST_F(FaultsTest, ASwitchThatTakesNoWriteDoesNotHoldUpTheOthers) {
  const Map first = Make(FatTree3(4)).BringUp();
  const Guid stuck = Named("leaf003");
  const PortId cable = At("leaf002", 3);
  model().AddFault(stuck, {.attribute = kLftAttribute,
                           .method = Method::kSet,
                           .effect = RequestFault::Effect::kRefuse});
  Must(sim().Unlink(cable));
  WaitForProblem("leaf003 does not take its table");
  // Only the pairs with a sender on that leaf may stay apart.
  const Fabric others =
      WithoutNodes(WithoutLinks(first.fabric, std::array{cable}), std::array{stuck});
  const auto dead_pairs = [&] {
    const Routes routes = RoutesFromTables(first.fabric, Must(sim().ReadTables(site().head())));
    return Verify(others, Align(routes, others)).hosts.unreachable;
  };
  EXPECT_TRUE(WaitWhileEpochsAdvance([&] { return dead_pairs() == 0; }))
      << dead_pairs() << " pairs are dead";

  model().ClearFaults(stuck);
  ExpectSafeAndInSwitches(site().Settle(Without(cable)));
}

TEST_F(FaultsTest, ASecondFaultInTheMiddleOfTheWavesIsRepairedToo) {
  BringUp();
  Tap& tap = site().opensm_tap();
  tap.stall_after = Writes() + 10;
  Must(sim().Unlink(At("leaf006", 6)));
  site().WaitFor("the writes to stall", [&] { return Writes() == tap.stall_after; });
  Must(sim().Unlink(Named("spine029")));  // On the way from OpenSM to most switches.
  tap.stall_after = Tap::kNever;
  const Fabric faulty = WithoutNodes(Without(At("leaf006", 6)), std::array{Named("spine029")});
  const Map repaired = ExpectRepair(faulty);
  Must(sim().ReLink(Named("spine029")));
  Must(sim().ReLink(At("leaf006", 6)));
  ExpectHome(repaired);
}

TEST_F(FaultsTest, OnATorusOnlyRoutesThatCrossedTheFaultLoseProbes) {
  first_ = Make(Torus(5, 1)).BringUp();
  StartJobs(first_);
  const std::vector<PortId> cables = SwitchCables(whole());
  for (std::size_t i = 0; i < cables.size(); i += 127) FailAndReturn(cables[i]);
}

class MulticastTest : public FaultsTest {
 protected:
  // The hosts that a packet from `source` reaches by the switches' multicast tables.
  std::set<Guid> Flood(const Fabric& fabric, Guid source, const std::string& mlid) {
    std::set<Guid> hosts;
    std::set<Guid> switches;
    for (std::vector<PortId> ahead = {*fabric.Find(PortId{source, PortNum{1}})->peer};
         !ahead.empty();) {
      const PortId in = ahead.back();
      ahead.pop_back();
      const Node& node = *fabric.Find(in.node);
      if (!node.IsSwitch()) {
        hosts.insert(in.node);
        continue;
      }
      if (!switches.insert(in.node).second) return {};  // A loop.
      // ibroute marks the group's ports with x, two columns for each port after the LID.
      const absl::StatusOr<std::string> table = OutputOf(Must(sim().At(
          site().head(), {"ibroute", "-M", std::to_string(Raw(node.ports[0].lid)), mlid, mlid})));
      const std::size_t line = table.ok()
                                   ? table->find("\n0x" + fmt::format("{:x}", std::stoi(mlid)))
                                   : std::string::npos;
      if (line == std::string::npos) return {};
      const std::size_t heading = table->find("Ports: ");
      const std::size_t port0 = heading + 7 - table->rfind('\n', heading);
      for (std::size_t number = 1; number < node.ports.size(); ++number) {
        const Port& port = node.ports[number];
        if ((*table)[line + port0 + 2 * number] == 'x' && number != Raw(in.port) &&
            port.LinkIsUp()) {
          ahead.push_back(*port.peer);
        }
      }
    }
    return hosts;
  }
};

TEST_F(MulticastTest, AJoinedGroupStaysConnectedAfterEachFault) {
  Make().BringUp();
  const Guid source = Named("node0022");
  const std::set<Guid> others = {Named("node0007"), Named("node0071"), Named("node0100")};
  std::string mlid;
  for (const Guid member :
       {source, *others.begin(), *std::next(others.begin()), *others.rbegin()}) {
    mlid = std::to_string(std::stoi(
        Must(OutputOf(Must(sim().At(member, {Built("test-bin/mapperd-meddle"), "join"}))))));
  }
  Fabric left = whole();
  const auto expect_connected = [&] {
    const Map map = site().Settle(left);
    site().WaitFor("a connected group", [&] { return Flood(map.fabric, source, mlid) == others; });
  };
  expect_connected();
  // Whichever uplink and core the tree uses, one of these takes it away.
  for (const int port : {5, 6, 7}) {
    Must(sim().Unlink(At("leaf006", port)));
    left = WithoutLinks(left, std::array{At("leaf006", port)});
    expect_connected();
  }
  for (const char* name : {"core013", "core014", "core015", "spine017", "leaf001"}) {
    Must(sim().Unlink(Named(name)));
    left = WithoutNodes(left, std::array{Named(name)});
    expect_connected();
  }
}

}  // namespace
}  // namespace mapperd::test
