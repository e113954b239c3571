// What the agent tree costs, and how soon it recovers from failures, in simulated time.

#include "gtest/gtest.h"
#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {
namespace {

constexpr int kCandidates = 3;

class ScaleTest : public testing::Test {
 protected:
  Cluster& Make(int agents, int seed = 1, int candidates = kCandidates) {
    Check();
    seed_ = seed;
    cluster_.emplace(seed, candidates, agents);
    cluster_->Boot(0, candidates, 0s);
    return *cluster_;
  }
  Cluster& Booted(int agents, int seed = 1) {
    Cluster& cluster = Make(agents, seed);
    cluster.Boot(kCandidates, cluster.size(), 1s);
    cluster.stage.Run(1s);
    cluster.Settle(20s);
    return cluster;
  }
  void Check() {
    if (!cluster_) return;
    EXPECT_EQ(cluster_->stage.violation(), "") << "seed " << seed_;
  }
  void TearDown() override { Check(); }

  int Deepest() {
    int deepest = 0;
    for (int i = 0; i < cluster_->size(); ++i) deepest = std::max(deepest, cluster_->Depth(i));
    return deepest;
  }
  Daemon& AnyAtDepth(int depth) {
    int index = cluster_->stage.Below(cluster_->size());
    while (cluster_->Depth(index) != depth) index = (index + 1) % cluster_->size();
    return cluster_->daemon(index);
  }
  // How long it takes until every node that is not paused has a new epoch.
  Duration Spread(Epoch last) {
    const Instant start = cluster_->stage.now();
    for (int i = 0; i < cluster_->size(); ++i) {
      while (cluster_->daemon(i).is_running() && !cluster_->network.host(i).is_paused &&
             cluster_->daemon(i).epoch() <= last && cluster_->stage.now() < start + 60s) {
        cluster_->stage.Run(1ms);
      }
    }
    return cluster_->stage.now() - start;
  }

  // A healthy change: a proposal, a commit notice, and a subtree report for each of the two.
  void ExpectCheapRound(const char* when, int max_depth) {
    Cluster& cluster = *cluster_;
    cluster.network.ResetTraffic();
    cluster.RequestDrain(0);
    const Duration took = Spread(cluster.epoch());
    cluster.stage.Run(1s);
    const Network::Traffic& traffic = cluster.network.traffic();
    const double links = cluster.size() - 1;
    const std::size_t connections = cluster.network.host(cluster.leader()->index()).links.size();
    fmt::print(
        "{}: depth {}, {} connections at the coordinator; a change takes {:.0f} ms, {:.2f} "
        "messages "
        "a connection (at most {}), and {:.1f} report entries a node\n",
        when, Deepest(), connections, 1000 * Seconds(took), traffic.messages / links,
        traffic.busiest_connection, traffic.reported_members / links);
    EXPECT_LE(Deepest(), max_depth);
    EXPECT_LE(connections, tree::kFanOut + kCandidates - 1);
    EXPECT_LT(took, 50ms);
    EXPECT_LT(traffic.reported_members / links, 12);  // Twice the mean depth.
    EXPECT_LE(traffic.busiest_connection, 6U);        // A heartbeat may fall into that second.
    EXPECT_EQ(traffic.dials + traffic.intros + traffic.full_patches, 0U);
  }

  std::optional<Cluster> cluster_;
  int seed_ = 0;
};

TEST_F(ScaleTest, TenThousandAgentsStayShallowThroughChurn) {
  Cluster& cluster = Booted(10'000);
  fmt::print("the boot took {} epochs and {:.1f} dials a node\n", Raw(cluster.epoch()),
             cluster.network.traffic().dials / 1e4);
  ExpectCheapRound("fresh", 5);

  // Crashes near the root cost most, since each orphaned child brings a whole subtree.
  cluster.network.ResetTraffic();
  for (int i = 0; i < 600; ++i) {
    Daemon& victim = AnyAtDepth(1 + i % 4);
    victim.Crash(/*loses_power=*/i % 10 == 0, Daemon::Loss::kDisk);
    cluster.stage.After(2s, [&victim] { victim.Start(); });
    cluster.stage.Run(50ms);
  }
  cluster.stage.Run(2s);
  cluster.Settle(60s, 1s);
  fmt::print("600 crashes took {} dials\n", cluster.network.traffic().dials);
  ExpectCheapRound("after churn", tree::kMaxDepth);

  const Epoch last = cluster.epoch();
  cluster.leader()->Crash(/*loses_power=*/true, Daemon::Loss::kNothing);
  cluster.ToggleCable(1);
  const Duration took = Spread(last);
  fmt::print("the next coordinator's first map is everywhere after {:.2f} s\n", Seconds(took));
  EXPECT_LT(took, 8s);
  cluster.Settle(30s, 1s);
  ExpectCheapRound("under the next coordinator", tree::kMaxDepth);
}

TEST_F(ScaleTest, AThousandBootingNodesMakeAHandfulOfEpochs) {
  for (const Duration over : {1s, 10s, 60s}) {
    Cluster& cluster = Make(1000);
    cluster.stage.Run(60s);
    const Epoch before = cluster.epoch();
    cluster.Boot(kCandidates, cluster.size(), over);
    cluster.stage.Run(over);
    const Duration after = cluster.Settle(5s);
    const int epochs = Raw(cluster.epoch()) - Raw(before);
    fmt::print("over {} s: {} epochs, the last within {} s\n", Seconds(over), epochs,
               Seconds(after));
    EXPECT_LE(epochs, over <= 10s ? 4 : 11);
  }
}

TEST_F(ScaleTest, AnIdleLeafWakesOnceForEachHeartbeat) {
  constexpr int kBeats = 10;
  Cluster& cluster = Booted(300);
  std::vector<std::uint64_t> before;
  before.reserve(cluster.size());
  for (int i = 0; i < cluster.size(); ++i) before.push_back(cluster.daemon(i).wakes());
  cluster.network.ResetTraffic();
  cluster.stage.Run(kBeats * tree::kHeartbeatInterval);
  for (int i = kCandidates; i < cluster.size(); ++i) {
    Daemon& agent = cluster.daemon(i);
    ASSERT_EQ(agent.wakes() - before[i], kBeats * (1 + agent.tree_node().children().size())) << i;
  }
  EXPECT_EQ(cluster.network.traffic().busiest_connection, 2U * kBeats);
}

TEST_F(ScaleTest, AStoppedNodeDelaysOneRoundAndThoseBelowCatchUp) {
  for (const int depth : {0, 1, 2, 3}) {
    Duration longest{};
    for (int seed = 1; seed <= 10; ++seed) {
      Cluster& cluster = Booted(300, seed);
      Daemon& stopped = depth == 0 ? cluster.daemon(1) : AnyAtDepth(depth);
      stopped.Pause();
      cluster.rounds.clear();
      cluster.RequestDrain(0);
      longest = std::max(longest, Spread(cluster.epoch()));
      ASSERT_EQ(cluster.rounds.size(), 1U) << "seed " << seed;
      EXPECT_LE(cluster.rounds[0].took, Round::kWait);
      cluster.Settle(3s);
      cluster.RequestDrain(0);
      EXPECT_LT(Spread(cluster.epoch()), 50ms) << "seed " << seed;
      stopped.Resume();
      cluster.Settle(2s);
    }
    fmt::print("stopped at depth {}: all others have the map within {:.2f} s\n", depth,
               Seconds(longest));
    EXPECT_LT(longest, 5s);
  }
}

TEST_F(ScaleTest, ARepairWaitsForNoStoppedNode) {
  Cluster& cluster = Booted(300);
  AnyAtDepth(1).Pause();
  cluster.ToggleCable(0);
  cluster.stage.Run(Round::kRepairWait + 10ms);
  EXPECT_TRUE(cluster.switches.held()->fabric == cluster.switches.fabric());
  EXPECT_EQ(cluster.switches.held(), cluster.etcd.latest().map);
}

TEST_F(ScaleTest, AStoppedCoordinatorIsReplacedWithoutMovingARoute) {
  Duration longest{};
  for (int seed = 1; seed <= 20; ++seed) {
    Cluster& cluster = Booted(100, seed);
    const MapPtr held = cluster.switches.held();
    Daemon& stopped = *cluster.leader();
    stopped.Pause();
    longest = std::max(longest, cluster.Settle(8s, 50ms));
    stopped.Resume();
    cluster.Settle(8s);
    EXPECT_EQ(cluster.switches.held()->routing.routes, held->routing.routes);
  }
  fmt::print("all follow the next coordinator within {:.2f} s\n", Seconds(longest));
}

// The first nodes to join become the coordinator's children, and none of them can serve a child.
TEST_F(ScaleTest, NodesThatCannotRelayShutNobodyOut) {
  for (int flaw = 0; flaw < 3; ++flaw) {
    Cluster& cluster = Make(100, /*seed=*/1 + flaw, /*candidates=*/1);
    const int first_sound = 1 + tree::kFanOut;
    for (int i = 1; i < first_sound; ++i) {
      cluster.daemon(i).flaws = {.has_full_disk = flaw == 0, .alters_patches = flaw == 1};
      cluster.network.host(i).is_firewalled = flaw == 2;
    }
    cluster.Boot(1, first_sound, 0s);
    cluster.stage.Run(2s);
    cluster.Boot(first_sound, cluster.size(), 1s);
    cluster.stage.Run(1s);
    fmt::print("flaw {}: all are in after {} s\n", flaw, Seconds(cluster.Settle(90s)));
  }
}

}  // namespace
}  // namespace mapperd::test
