#include "tests/unit/simulation/chaos.h"

#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {
namespace {

constexpr Duration kStorm = 30s;

class Chaos {
 public:
  explicit Chaos(Cluster& cluster) : cluster_(cluster) {}

  // A minority of the agents have a fault that is never repaired.
  void AddLastingFlaws() {
    for (int i = stage_.Below(std::min(5, (cluster_.size() + 1) / 2)); i > 0; --i) {
      Daemon& agent = AnyAgent();
      switch (stage_.Below(6)) {
        case 0:
          agent.flaws.alters_patches = true;
          break;
        case 1:
          agent.flaws.has_full_disk = true;
          break;
        case 2:
          agent.flaws.objects = true;
          break;
        case 3:
          agent.flaws.protocols = {.newest = 3, .oldest = 3};
          break;
        case 4:
          agent.flaws.protocols = {.newest = 2, .oldest = 1};
          break;
        default:
          network_.host(agent.index()).is_firewalled = true;
      }
    }
  }

  // Injects faults, most of them in the middle of a change. All have ended when this returns.
  void Storm() {
    end_ = stage_.now() + kStorm;
    for (int i = 4 + stage_.Below(20); i > 0; --i) {
      const Duration at = stage_.UpTo(kStorm - 1s);
      stage_.After(at, [this] { Change(); });
      for (int j = stage_.Below(3); j > 0; --j) {
        stage_.After(at - 2ms + stage_.UpTo(stage_.OneIn(2) ? 10ms : 900ms), [this] { Strike(); });
      }
    }
    stage_.Run(kStorm);
  }

 private:
  Daemon& AnyAgent() {
    return cluster_.daemon(cluster_.candidates() +
                           stage_.Below(cluster_.size() - cluster_.candidates()));
  }
  // Prefers the coordinator, the other candidates, and agents that have children.
  Daemon& Victim() {
    if (stage_.OneIn(4) && cluster_.leader()) return *cluster_.leader();
    if (stage_.OneIn(4)) return cluster_.daemon(stage_.Below(cluster_.candidates()));
    Daemon& agent = AnyAgent();
    if (!agent.is_running() || !agent.tree_node().parent_connection().parent() || stage_.OneIn(3))
      return agent;
    return cluster_.daemon(network_.PeerOf(*agent.tree_node().parent_connection().parent()));
  }
  Duration AWhile() {
    return std::min(stage_.UpTo(stage_.OneIn(3) ? 30s : 6s), end_ - stage_.now());
  }
  void Later(const std::function<void()>& undo) {
    stage_.After(AWhile(), [this, undo] {
      undo();
      network_.Retry();
    });
  }

  void Change() {
    switch (stage_.Below(5)) {
      case 0:
        return Victim().SendReport();
      case 1:
      case 2:
        return cluster_.RequestDrain(stage_.Below(Switches::kCables));
      default:
        return cluster_.ToggleCable(stage_.Below(Switches::kCables));
    }
  }

  void Strike() {
    Daemon& victim = Victim();
    switch (stage_.Below(18)) {
      case 0:
      case 1:
        return Crash(victim);
      case 2:
        for (int i = 0, share = 1 + stage_.Below(4); i < cluster_.size(); ++i) {
          if (stage_.OneIn(share)) Crash(cluster_.daemon(i));
        }
        return;
      case 3:
      case 4:
        victim.Pause();
        return Later([&victim] { victim.Resume(); });
      case 5:
        return Partition(victim.index());
      case 6:
        return Separate(victim.index());
      case 7:
        return HitConnections(victim.index());
      case 8:
        cluster_.etcd.SetQuorum(false);
        return Later([this] { cluster_.etcd.SetQuorum(true); });
      case 9:
        return HarmStore(Etcd::Health::kTimesOut);
      case 10:
        cluster_.MoveMaster(-1);
        return Later([this] { cluster_.MoveMaster(stage_.Below(cluster_.candidates())); });
      case 11:
        return victim.DamageFileSets();
      case 12:
        return Flaw(stage_.OneIn(2) ? victim.flaws.has_full_disk : victim.flaws.alters_patches);
      case 13:
        return HarmStore(Etcd::Health::kSlow);
      case 14:
        return HarmStore(Etcd::Health::kHung);
      case 15:
        return HarmStore(Etcd::Health::kFull);
      case 16:
        return cluster_.etcd.Restore(stage_.Below(cluster_.etcd.size() + 1));
      default:
        network_.set_latency(stage_.UpTo(300ms));
        return Later([this] { network_.set_latency(500us); });
    }
  }

  void HarmStore(Etcd::Health health) {
    cluster_.etcd.SetHealth(health);
    Later([this] { cluster_.etcd.SetHealth(Etcd::Health::kSound); });
  }

  void Crash(Daemon& victim) {
    const bool loses_power = stage_.OneIn(2);
    victim.Crash(loses_power, static_cast<Daemon::Loss>(stage_.Below(3)));
    Later([&victim] { victim.Start(); });
  }

  void Flaw(bool& flaw) {
    if (!std::exchange(flaw, true)) Later([&flaw] { flaw = false; });
  }

  void Partition(int victim) {
    const int share = 2 + stage_.Below(30);
    const int side = ++sides_;
    for (int i = 0; i <= cluster_.etcd_host(); ++i) {
      if (i == victim || stage_.OneIn(share)) network_.host(i).side = side;
    }
    Later([this, side] {
      for (int i = 0; i <= cluster_.etcd_host(); ++i) {
        if (network_.host(i).side == side) network_.host(i).side = 0;
      }
    });
  }

  // Cuts the node off from one peer or from all, in one direction or in both.
  void Separate(int victim) {
    const std::vector<ConnectionId>& links = network_.host(victim).links;
    const int peer = links.empty() || stage_.OneIn(4)
                         ? cluster_.etcd_host()
                         : network_.PeerOf(links[stage_.Below(links.size())]);
    const bool is_from_all = stage_.OneIn(3);
    const int ways = 1 + stage_.Below(3);
    const auto for_each = [=, this](void (Network::*act)(int, int)) {
      for (int i = 0; i <= cluster_.etcd_host(); ++i) {
        if (i != peer && !is_from_all) continue;
        if (ways & 1) (network_.*act)(victim, i);
        if (ways & 2) (network_.*act)(i, victim);
      }
    };
    for_each(&Network::Block);
    Later([for_each] { for_each(&Network::Unblock); });
  }

  void HitConnections(int victim) {
    for (const ConnectionId connection : network_.host(victim).links) {
      const int fate = stage_.Below(10);
      if (fate < 4) network_.Break(connection, fate & 1, fate & 2);
      if (fate == 4) network_.Stall(connection, AWhile());
    }
  }

  Cluster& cluster_;
  Stage& stage_ = cluster_.stage;
  Network& network_ = cluster_.network;
  Instant end_;
  int sides_ = 0;
};

}  // namespace

ChaosResult RunChaos(std::uint64_t seed, Plant plant) {
  // Enough agents for the tree to have two levels, and now and then three.
  const int candidates = 1 + seed % 3;
  const int agents = seed % 50 == 0 ? 100 * candidates : 2 + seed / 3 % 14 * candidates;
  Cluster cluster(seed, candidates, agents, plant);
  Chaos chaos(cluster);
  chaos.AddLastingFlaws();
  cluster.Boot(0, cluster.size(), 1s);
  if (!cluster.stage.OneIn(4)) cluster.stage.Run(3s);
  chaos.Storm();
  const Duration healing = cluster.Settle(kHealing);
  // A cluster that has converged must also be able to commit.
  const Epoch healed = cluster.epoch();
  cluster.ToggleCable(0);
  cluster.Settle(kHealing);
  cluster.stage.Require(cluster.epoch() > healed, "a healed cluster commits nothing", -1);

  const auto rounds = [&](Round::Result result) {
    return static_cast<int>(std::ranges::count(cluster.rounds, result, &Cluster::Count::result));
  };
  return {.violation = cluster.stage.violation(),
          .healing = healing,
          .events = cluster.stage.events(),
          .epochs = Raw(cluster.epoch()),
          .store = cluster.etcd.counts(),
          .provisional_installs = cluster.switches.provisional_installs(),
          .moves = cluster.switches.moves(),
          .failed_rounds = rounds(Round::Result::kFailed),
          .objected_rounds = rounds(Round::Result::kObjected)};
}

}  // namespace mapperd::test
