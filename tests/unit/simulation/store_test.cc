// What each kind of store failure costs a repair, in simulated time.

#include "gtest/gtest.h"
#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {
namespace {

using Health = Etcd::Health;

class StoreFaultTest : public testing::Test {
 protected:
  StoreFaultTest() {
    cluster_.Boot(0, cluster_.size(), 0s);
    cluster_.stage.Run(5s);
    cluster_.Settle(10s);
  }
  void TearDown() override { EXPECT_EQ(cluster_.stage.violation(), ""); }

  // Cuts the cable, and returns how long it takes until the switches have other routes.
  Duration TimeToRepair(int cable) {
    const Instant start = cluster_.stage.now();
    const Routes before = cluster_.switches.held()->routing.routes;
    cluster_.ToggleCable(cable);
    while (cluster_.switches.held()->routing.routes == before &&
           cluster_.stage.now() < start + 10s) {
      cluster_.stage.Run(1ms);
    }
    return cluster_.stage.now() - start;
  }

  Cluster cluster_{/*seed=*/1, /*candidates=*/1, /*agents=*/5};
};

TEST_F(StoreFaultTest, AHungStoreDelaysOneRepairByASecondAndTheNextNotAtAll) {
  cluster_.etcd.SetHealth(Health::kHung);
  EXPECT_LT(TimeToRepair(0), 1050ms);
  cluster_.stage.Run(1h);
  EXPECT_LT(TimeToRepair(1), 5ms);

  const Routes repaired = cluster_.switches.held()->routing.routes;
  cluster_.etcd.SetHealth(Health::kSound);
  cluster_.Settle(1s);
  EXPECT_EQ(cluster_.etcd.latest().map->routing.routes, repaired);
}

TEST_F(StoreFaultTest, AFullStoreDelaysNoRepair) {
  cluster_.etcd.SetHealth(Health::kFull);
  EXPECT_LT(TimeToRepair(0), 50ms);
  cluster_.etcd.SetHealth(Health::kSound);
  cluster_.Settle(2s);
}

TEST_F(StoreFaultTest, AStoreThatIsAlwaysSlowStillTakesEveryKindOfChange) {
  cluster_.etcd.SetHealth(Health::kSlow);
  const Epoch before = cluster_.epoch();
  EXPECT_LT(TimeToRepair(0), 1050ms);
  cluster_.Settle(1s);
  EXPECT_EQ(Raw(cluster_.epoch()), Raw(before) + 1);

  const int moves = cluster_.switches.moves();
  cluster_.RequestDrain(1);
  cluster_.Settle(2s);
  EXPECT_EQ(cluster_.switches.moves(), moves + 1);

  // A new coordinator has to load the map from that store too.
  cluster_.daemon(0).Crash(/*loses_power=*/false, Daemon::Loss::kDisk);
  cluster_.daemon(0).Start();
  cluster_.Settle(20s);
}

TEST_F(StoreFaultTest, ARestoredStoreCatchesUpInOneCommit) {
  const std::size_t backup = cluster_.etcd.size();
  for (int i = 0; i < 21; ++i) {
    cluster_.RequestDrain(0);
    cluster_.Settle(1s);
  }
  const MapPtr reached = cluster_.etcd.latest().map;
  cluster_.etcd.Restore(backup);
  cluster_.Settle(2s);
  EXPECT_EQ(cluster_.etcd.size(), backup + 1);
  EXPECT_EQ(Raw(cluster_.epoch()), Raw(reached->epoch) + 1);
  EXPECT_EQ(cluster_.etcd.latest().map->policy, reached->policy);
}

}  // namespace
}  // namespace mapperd::test
