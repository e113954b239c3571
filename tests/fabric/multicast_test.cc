// Hosts join a group through the SA, and the switches' MFTs are read back and judged.

#include <csignal>

#include "tests/fabric/site_test.h"
#include "tests/support/flat_torus.h"
#include "tests/support/mfts.h"
#include "tests/support/ring.h"

namespace mapperd::test {
namespace {

class GroupTablesTest : public SiteTest {
 protected:
  void JoinAllHosts() {
    for (const Node& node : whole().nodes()) {
      if (node.IsSwitch()) continue;
      group_ = Must(sim().JoinBroadcastGroup(node.guid));
    }
  }

  // Waits until the group connects the map's hosts, and checks it together with the LFTs.
  GroupPorts ExpectSafeGroup(const Map& map) {
    GroupPorts ports;
    site().WaitFor("a group that connects all hosts", [&] {
      ports = Must(sim().ReadGroup(site().head(), group_));
      return DeliversToAll(map.fabric, ports, PortsOfHosts(map.fabric));
    });
    ExpectSafeAndInSwitches(map);
    EXPECT_FALSE(HaveCreditLoop(map.fabric, map.routing.routes, {&ports, 1}));
    return ports;
  }

  std::vector<PortId> CablesIn(const GroupPorts& ports) {
    std::vector<PortId> cables = SwitchCables(whole());
    std::erase_if(cables, [&](const PortId& cable) { return !ports.contains(cable); });
    return cables;
  }

  Lid group_{};
};

TEST_F(GroupTablesTest, OnATorusAGroupClosesNoCreditLoopBeforeOrAfterACut) {
  const Map first = Make(FlatTorus(4, 4)).BringUp();
  JoinAllHosts();
  const PortId cable = CablesIn(ExpectSafeGroup(first)).at(0);

  Must(sim().Unlink(cable));
  ExpectSafeGroup(site().Settle(Without(cable)));
  Must(sim().ReLink(cable));
  ExpectSafeGroup(site().Settle(whole()));
  EXPECT_THAT(Mapctl({"verify"}), HasSubstr("Multicast"));
}

TEST_F(GroupTablesTest, AGroupLeavesADrainedLink) {
  const Map first = Make(RingOfSwitches(5)).BringUp();
  JoinAllHosts();
  const PortId cable = CablesIn(ExpectSafeGroup(first)).at(1);

  Mapctl({"drain", "link", fmt::format("{}:{}", ToString(cable.node), Raw(cable.port)), "--wait"});
  EXPECT_FALSE(ExpectSafeGroup(site().ActiveMap()).contains(cable));
}

// Of the simulator. The plug-in takes a switch with no LFT to have no MFT either.
TEST_F(GroupTablesTest, AReplacementHasNoneOfItsPredecessorsBranches) {
  const Map first = Make(FatTree2(4)).BringUp();
  JoinAllHosts();
  const Guid old_leaf = Named("leaf001");
  ASSERT_TRUE(ExpectSafeGroup(first).contains({old_leaf, PortNum{1}}));
  Must(site().opensm().Kill());
  const Guid new_leaf{Raw(old_leaf) + 0x100000};
  Must(sim().ReplaceSwitch(old_leaf, new_leaf));
  Must(sim().ReLink(old_leaf));
  const GroupPorts ports = Must(sim().ReadGroup(site().head(), group_));
  EXPECT_TRUE(ports.contains(At("leaf002", 1)));
  EXPECT_FALSE(ports.contains({new_leaf, PortNum{1}}));
}

// OpenSM drops a switch that misses a sweep, though the switch goes on forwarding.
TEST_F(GroupTablesTest, AGroupKeepsItsBranchesAtAStalledSwitch) {
  const Map first = Make(FatTree2(4)).BringUp();
  JoinAllHosts();
  const GroupPorts before = ExpectSafeGroup(first);
  const Guid spine = before.contains(At("spine001", 1)) ? Named("spine001") : Named("spine002");

  const int sweeps = site().opensm().subnet_ups();
  model().Stall(spine);
  site().opensm().process().Signal(SIGHUP);
  Must(site().opensm().WaitForSubnetUp(sweeps + 2));
  EXPECT_TRUE(
      DeliversToAll(whole(), Must(sim().ReadGroup(site().head(), group_)), PortsOfHosts(whole())));
  model().Resume(spine);
  ExpectSafeGroup(site().Settle(whole()));
}

TEST_F(GroupTablesTest, ANewMasterWithNoDaemonBuildsASafeGroup) {
  const Map map = Make(FlatTorus(4, 4)).BringUp();
  site().daemon().Stop(SIGKILL);
  const int earlier = site().opensm().subnet_ups();
  Must(site().StartOpenSm().WaitForSubnetUp(earlier + 1));
  JoinAllHosts();
  ExpectSafeGroup(map);
}

}  // namespace
}  // namespace mapperd::test
