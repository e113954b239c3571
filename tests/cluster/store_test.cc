// The store fills up, is lost, and moves.
#include "tests/cluster/cluster_test.h"

namespace mapperd::test {
namespace {

constexpr std::size_t kMegabyte = 1 << 20;

class StoreTest : public ClusterTest {
 protected:
  // A store has some preallocated space, so several commits may succeed on a full disk. Returns the
  // last map that fitted.
  Map UseUpSpareRoom() {
    bool frozen = false;
    cluster().WaitFor("a commit to fail", [&] {
      return head()
                 .Mapctl({(frozen = !frozen) ? "freeze" : "thaw", "--wait", "--timeout", "10s"})
                 .status != 0;
    });
    return Must(head().Reader().GetMap());
  }
};

TEST_F(StoreTest, SqlitesDiskIsFull) {
  SKIP_WITHOUT_NAMESPACES();
  Make(WithSqlite(3));
  const SmallDisk disk(head().state_dir(), 4 * kMegabyte);
  BringUp();
  disk.Fill();
  const Map last = UseUpSpareRoom();
  const PortId cable = Cable(1, 7);
  ExpectProvisionalRepair(last, cable);
  WaitForProblem(agent(0), "full");
  WaitForProblem(agent(0), "provisional");
  EXPECT_FALSE(agent(0).Status()->installed);
  EXPECT_EQ(agent(0).ServedEpoch(), last.epoch);

  const std::uint64_t writes = Writes();
  disk.Free();
  ExpectAdoption(Without(cable), writes);
  ExpectOnlyCommittedMaps();
}

TEST_F(StoreTest, TheNodesDisksAreFullAndThenEtcds) {
  SKIP_WITHOUT_NAMESPACES();
  Make(FullSize());
  const SmallDisk heads(head().state_dir(), kMegabyte);
  const SmallDisk agents(agent(0).state_dir(), kMegabyte);
  const SmallDisk etcds(cluster().etcd_dir(), 400 * kMegabyte);  // A member reserves 128.
  heads.Fill();
  agents.Fill();
  BringUp();
  WaitForNote(head(), "not kept for after a reboot");
  WaitForNote(agent(0), "not kept for after a reboot");
  Administer(head(), {"drain", "link", "leaf002:6"});
  ExpectAllWell(whole());

  etcds.Fill();
  const Map last = UseUpSpareRoom();
  const PortId cable = Cable(1, 7);
  ExpectProvisionalRepair(last, cable);
  const std::uint64_t writes = Writes();
  etcds.Free();
  for (std::size_t i = 0; i < 3; ++i) Must(cluster().etcd().Restart(i));
  ExpectAdoption(Without(cable), writes);
  ExpectOnlyCommittedMaps();
}

TEST_F(StoreTest, ALostSqliteStoreNeverMakesEpochsGoBack) {
  Make(WithSqlite(3));
  BringUp();
  const ScratchDir backup;
  head().Terminate();
  std::filesystem::copy(head().state_dir(), backup.path());
  head().Start();
  const std::uint64_t writes = Writes();
  const auto lose = [&](const std::function<void()>& damage) {
    cluster().Converge(whole());
    Administer(head(), {"freeze"});
    const Map before = Administer(head(), {"thaw"});
    head().Kill();
    std::filesystem::remove_all(head().state_dir());
    damage();
    head().Start();
    cluster().WaitForMap("a later epoch", [&](const Map& map) { return map.epoch > before.epoch; });
    ExpectAllWell(whole());
    EXPECT_EQ(Writes(), writes);
  };
  lose([&] { std::filesystem::copy(backup.path(), head().state_dir()); });
  lose([] {});

  // With the node's own map gone too, only the agents know how far the cluster had come. The
  // coordinator hears from them only after it has made a different map with their epoch.
  Watch(cluster().agents());
  const Epoch reached = cluster().Converge(whole()).epoch;
  for (ClusterNode* node : cluster().agents()) node->Stop();
  head().Kill();
  head().LoseRunDir();
  std::filesystem::remove_all(head().state_dir());
  head().Start();
  for (Map map = cluster().Converge(whole()); map.epoch < reached;) {
    map = Administer(head(), {map.policy.frozen ? "thaw" : "freeze"});
  }
  for (ClusterNode* node : cluster().agents()) node->Continue();
  cluster().WaitForMap("a later epoch", [&](const Map& map) { return map.epoch > reached; });
  ExpectAllWell(whole());
  EXPECT_EQ(Writes(), writes);
}

TEST_F(StoreTest, TheHistoryMovesToEtcdWhileAgentsRunAndEtcdIsThenLost) {
  Make(WithSqlite(3));
  BringUp();
  const Map before = Administer(head(), {"drain", "link", "leaf002:6"});
  const std::uint64_t writes = Writes();
  const std::vector<EpochRecord> history = Must(agent(0).Reader().GetHistory(0));
  EXPECT_EQ(head().Terminate(), 0);
  cluster().StartEtcd(3);
  head().Start();
  WaitForProblem(head(), "--move-to-etcd");
  EXPECT_EQ(head().Terminate(), 0);
  Must(OutputOf({.argv = {Built("bin/mapperd"), "--config", head().config(), "--move-to-etcd"}}));
  head().Start();
  EXPECT_EQ(ExpectAllWell(whole()), before);
  EXPECT_EQ(Must(agent(0).Reader().GetHistory(0)), history);
  const Map after = Administer(head(), {"freeze"});
  ExpectOnlyCommittedMaps();

  head().Kill();
  std::filesystem::remove_all(head().state_dir());
  cluster().StartEtcd(3);
  head().Start();
  cluster().WaitForMap("a later epoch", [&](const Map& map) { return map.epoch > after.epoch; });
  ExpectAllWell(whole());
  EXPECT_EQ(Writes(), writes);
}

}  // namespace
}  // namespace mapperd::test
