// Failures of inner nodes of the agent tree, of the network, of etcd and of OpenSM, and then of
// everything at once.
#include "core/fabric/pruning.h"
#include "core/verify/verifier.h"
#include "tests/cluster/cluster_test.h"

namespace mapperd::test {
namespace {

using testing::Contains;

bool Carries(const Map& map, PortId cable) {
  const Row row = *map.fabric.RowOf(cable.node);
  const Routes& routes = map.routing.routes;
  for (std::size_t i = 0; i < routes.columns.size(); ++i) {
    if (map.fabric.FindEndPort(routes.destinations[i].port)->role == EndPort::Role::kHost &&
        (*routes.columns[i])[row] == cable.port) {
      return true;
    }
  }
  return false;
}

class OutageTest : public ClusterTest {
 protected:
  void SetUp() override { SKIP_WITHOUT_NAMESPACES(); }

  static ClusterOptions WithEagerStandby() {
    ClusterOptions options = FullSize();
    options.opensm_config += "sminfo_polling_timeout 1000\npolling_retry_number 3\n";
    return options;
  }

  ClusterNode& FindRelay() {
    ClusterNode* relay = nullptr;
    cluster().WaitFor("an agent with children", [&] {
      for (ClusterNode* node : cluster().agents()) {
        if (node->Status().value_or(SiteStatus()).children > 0) relay = node;
      }
      return relay != nullptr;
    });
    return *relay;
  }

  void WaitUntilDeposed(ClusterNode& node) {
    cluster().WaitForStatus(node, "it to step down",
                            [](const SiteStatus& status) { return !status.is_coordinator; });
  }

  void RestartEtcd() {
    for (std::size_t i = 0; i < 3; ++i) Must(cluster().etcd().Restart(i));
  }

  void Mend(PortId cable) {
    Must(sim().ReLink(cable));
    ExpectAllWell(whole());
  }
};

TEST_F(OutageTest, TheTreeReformsAroundAKilledParentAndAStoppedParent) {
  Make(FullSize());
  BringUp();
  ClusterNode& killed = FindRelay();
  killed.Kill();
  Administer(head(), {"drain", "link", "leaf002:6"});
  killed.Start();
  ExpectAllWell(whole());

  ClusterNode& stopped = FindRelay();
  stopped.Stop();
  const Map map = Administer(head(), {"undrain", "link", "leaf002:6"});
  EXPECT_THAT(RecordOf(head(), map.epoch).silent, Contains(stopped.name()));
  EXPECT_THAT(Mapctl(head(), {"history"}), HasSubstr(stopped.name()));
  EXPECT_LT(stopped.ServedEpoch(), map.epoch);
  stopped.Continue();
  ExpectAllWell(whole());

  // A candidate can have children too, so stopping it must not cut them off.
  cluster().candidate(2).Stop();
  Administer(head(), {"drain", "link", "leaf003:7"});
  cluster().candidate(2).Continue();
  ExpectAllWell(whole());
  ExpectOnlyCommittedMaps();
}

TEST_F(OutageTest, ASilentSwitchKeepsItsRoutesThoughProbingStartsBeforeTheMapIsLoaded) {
  Make({.etcd_members = 1, .candidates = 1});
  BringUp();
  const std::uint64_t writes = Writes();
  const Guid leaf = Named("leaf003");
  FabricModel& model = cluster().model();
  head().Kill();
  head().LoseRunDir();
  cluster().etcd().Stop(0);
  model.Stall(leaf);
  model.ResetCounters();
  head().Start();
  cluster().WaitFor("probes", [&] { return model.Counters(Program::kDaemon).requests > 100; });
  cluster().etcd().Continue(0);
  WaitForLead(head());
  WaitForProblem(head(), "no answer comes from leaf003");
  model.Resume(leaf);
  ExpectAllWell(whole());
  EXPECT_EQ(Writes(), writes);
}

TEST_F(OutageTest, TheCoordinatorIsPartitionedAway) {
  Make(FullSize());
  const Map first = BringUp();
  std::uint64_t writes = Writes();
  cluster().network().Partition({"head1", "etcd1"});
  EXPECT_EQ(head().Mapctl({"drain", "link", "leaf002:6"}).status, 1);
  cluster().WaitForCoordinator(&head());
  WaitUntilDeposed(head());
  EXPECT_EQ(Writes(), writes);

  // The partitioned node still has the local master SM, so it makes the repair. The other
  // candidates commit a repair of their own.
  const PortId cable = Cable(1, 7);
  ExpectProvisionalRepair(first, cable);
  cluster().WaitFor("the others to have the fault in their map", [&] {
    return std::ranges::all_of(cluster().agents(), [&](const ClusterNode* node) {
      return !Must(node->Reader().GetMap()).fabric.Find(cable)->LinkIsUp();
    });
  });
  EXPECT_FALSE(cluster().WaitForCoordinator(&head()).Status()->installed);
  writes = Writes();
  cluster().network().Heal();
  WaitForLead(head());
  const Map repaired = ExpectAllWell(Without(cable));
  EXPECT_EQ(Writes(), writes);
  EXPECT_EQ(repaired.policy, Policy());
  Mend(cable);

  // The changes that the other candidates commit meanwhile are installed, even though this node has
  // made its own repairs.
  const Map second = cluster().Converge(whole());
  cluster().network().Partition({"head1"});
  ClusterNode& heir = cluster().WaitForCoordinator(&head());
  const PortId drained = Cable(5, 6);
  ASSERT_TRUE(Carries(second, drained));
  cluster().WaitFor("the drain",
                    [&] { return heir.Mapctl({"drain", "link", NameOf(drained)}).status == 0; });
  ExpectProvisionalRepair(second, cable);
  cluster().network().Heal();
  WaitForLead(head());
  cluster().WaitForMap("the drain", [&](const Map& map) { return !Carries(map, drained); });
  EXPECT_EQ(ExpectAllWell(Without(cable)).policy.drained_links.size(), 1U);
  ExpectOnlyCommittedMaps();
}

TEST_F(OutageTest, QuorumIsLostAndALinkCutAndThenEverythingRestarts) {
  Make(FullSize());
  const Map first = BringUp();
  cluster().etcd().Kill(0);
  cluster().etcd().Kill(1);
  WaitUntilDeposed(head());
  const PortId cable = Cable(1, 7);
  ExpectProvisionalRepair(first, cable);
  EXPECT_EQ(head().Mapctl({"drain", "link", "leaf002:6"}).status, 1);
  for (const ClusterNode& node : cluster().nodes())
    EXPECT_EQ(node.ServedEpoch(), head().ServedEpoch());
  std::uint64_t writes = Writes();
  RestartEtcd();
  ExpectAdoption(Without(cable), writes);
  Mend(cable);

  const Map before = Administer(head(), {"drain", "link", "leaf002:6"});
  writes = Writes();
  for (ClusterNode& node : cluster().nodes()) node.Kill();
  for (std::size_t i = 0; i < 3; ++i) cluster().etcd().Kill(i);
  for (std::size_t i = 0; i < 2; ++i) Must(cluster().opensm(i).Kill());
  for (const ClusterNode& node : cluster().nodes()) EXPECT_GE(node.ServedEpoch(), before.epoch);
  EXPECT_EQ(jobs().Take().lost, 0U);
  for (std::size_t i = 0; i < 2; ++i) cluster().StartOpenSm(i);
  for (ClusterNode& node : cluster().nodes()) node.Start();
  RestartEtcd();
  WaitForLead(head());
  const Map after = ExpectAllWell(whole());
  EXPECT_EQ(after.policy, before.policy);
  EXPECT_EQ(after.routing.routes, before.routing.routes);
  // A new master OpenSM writes each block once, as it was. Both may be master for a moment.
  EXPECT_LE(Writes(), writes + 2 * whole().switches().size());
  ExpectOnlyCommittedMaps();
}

TEST_F(OutageTest, AColdFabricComesUpWithNoQuorum) {
  Make(FullSize()).StartEtcd(3);
  cluster().etcd().Kill(0);
  cluster().etcd().Kill(1);
  for (ClusterNode& node : cluster().nodes()) node.Start();
  Must(cluster().StartOpenSm(0).WaitForSubnetUp());
  Must(cluster().StartOpenSm(1).WaitForLog("STANDBY"));
  WaitForProblem(head(), "provisional routes");
  Map found;
  cluster().WaitFor("routes between all ports", [&] {
    found.fabric = Must(sim().ReadFabric(head().adapter()));
    const std::vector<Table> tables = Must(sim().ReadTables(head().adapter()));
    return Verify(found.fabric, RoutesFromTables(found.fabric, tables)).Safe();
  });
  StartJobs(found);
  EXPECT_EQ(jobs().Take().lost, 0U);
  for (const ClusterNode& node : cluster().nodes()) EXPECT_EQ(node.ServedEpoch(), Epoch{});

  const std::uint64_t writes = Writes();
  RestartEtcd();
  ExpectAdoption(whole(), writes);
  ExpectOnlyCommittedMaps();
}

TEST_F(OutageTest, TheLeadFollowsTheMasterOpenSm) {
  Make(WithEagerStandby());
  const Map first = cluster().BringUp();
  const std::array down = {Named("node0030"), Named("node0031")};  // They have no agent.
  const auto lid_of = [](const Map& map, Guid host) {
    return map.fabric.Find(host)->port(PortNum{1}).lid;
  };
  for (const Guid host : down) Must(sim().Clear(host));
  StartJobs(cluster().Converge(WithoutNodes(whole(), down)));

  ClusterNode& second = cluster().candidate(1);
  Must(cluster().opensm(0).Kill());
  Must(cluster().opensm(1).WaitForSubnetUp());
  WaitForLead(second);
  // In the opposite order, so that a master that knew nothing of them would swap their LIDs.
  Must(sim().ReLink(down[1]));
  cluster().Converge(WithoutNodes(whole(), std::array{down[0]}));
  Must(sim().ReLink(down[0]));
  const Map back = ExpectAllWell(whole());
  for (const Guid host : down) EXPECT_EQ(lid_of(back, host), lid_of(first, host));
  EXPECT_EQ(back.routing, first.routing);

  // The first OpenSM returns, and becomes master because of its higher priority. Its node then
  // leads.
  cluster().StartOpenSm(0);
  WaitForLead(head());
  EXPECT_EQ(ExpectAllWell(whole()).routing, first.routing);
  ExpectOnlyCommittedMaps();
}

TEST_F(OutageTest, TheMastersNodeDiesInAWaveAndTheStandbysFinishesTheChange) {
  Make(WithEagerStandby());
  BringUp();
  const std::uint64_t writes = Writes();
  // The stalled master answers no poll, and the standby must not take over before it is dead.
  cluster().opensm(1).process().Signal(SIGSTOP);
  cluster().opensm_tap().stall_after = writes + 3;
  Mapctl(head(), {"drain", "link", "leaf002:6"});
  cluster().WaitFor("the first writes", [&] { return Writes() == writes + 3; });
  head().Kill();
  Must(cluster().opensm(0).Kill());
  cluster().opensm_tap().stall_after = Tap::kNever;
  cluster().opensm(1).process().Signal(SIGCONT);
  WaitForLead(cluster().candidate(1));
  EXPECT_FALSE(Carries(ExpectAllWell(whole()), Cable(2, 6)));
  EXPECT_THAT(Mapctl(agent(0), {"history"}), Not(HasSubstr("took over")));
  ExpectOnlyCommittedMaps();
}

}  // namespace
}  // namespace mapperd::test
