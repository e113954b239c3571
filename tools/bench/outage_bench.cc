// bench-outage [FABRIC...]: how long routes stay dead after a leaf's uplink is cut, beside stock
// OpenSM's engines. The cuts are made under a daemon that is alone, and again under a cluster with
// an agent stopped.

#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "fmt/format.h"
#include "tools/bench/bench.h"
#include "tools/bench/memory_folders.h"
#include "tools/bench/route_tracer.h"
#include "tools/sim/site.h"
#include "tools/sim/traffic.h"

namespace mapperd::test {
namespace {

constexpr int kRuns = 3;
constexpr int kAgents = 20;
constexpr std::size_t kTargets = 12;  // Few, so that a round of probes takes about a millisecond.

// Cuts cables of a fabric that is up.
class Cutter {
 public:
  Cutter(const Fabric& fabric, Simulator& simulator, OpenSm& opensm)
      : fabric_(fabric), simulator_(simulator), opensm_(opensm), left_(fabric) {}

  const Fabric& left() const { return left_; }

  // Cuts an uplink of a leaf far from the subnet manager. A host there probes others, there and
  // back, over routes that the tables show to cross that cable in each direction.
  double Outage(int run, const std::function<void()>& just_before = [] {}) {
    const std::vector<const EndPort*> hosts = HostsInLeafOrder(fabric_);
    const EndPort& source = *hosts[hosts.size() * (run + 1) / (kRuns + 2)];
    const Node& leaf = fabric_.SwitchAt(*source.row);
    std::vector<Lid> targets;
    RouteTracer tracer(fabric_, simulator_);
    const PortId cable = fabric_.Find(tracer.Trace(*hosts[0], source).back())->peer.value();
    // Every answer comes down that cable; these probes go up it too.
    for (std::size_t i = 0; i < hosts.size() && targets.size() < kTargets; ++i) {
      const EndPort& host = *hosts[i * 7919 % hosts.size()];
      const bool goes_up_it = tracer.ExitPort(leaf, host.lid) == cable.port;
      if (host.row != source.row && (goes_up_it || targets.size() % 2 == 1))
        targets.push_back(host.lid);
    }
    const auto traffic =
        Must(Traffic::Start(simulator_, source.id.node, targets, {.probes_per_second = 5000}));
    Must(traffic->WaitForCleanRound());
    Must(traffic->Take());

    const int sweeps = opensm_.sweeps();
    just_before();
    const Clock::time_point cut = Clock::now();
    Must(simulator_.Unlink(cable));
    left_ = WithoutLinks(left_, std::array{cable});
    Must(opensm_.WaitForSweeps(sweeps + 1, kPatience));
    Must(traffic->WaitForCleanRound(kPatience));
    Clock::time_point last_loss = cut;
    for (const TrafficCount& count : Must(traffic->Take())) {
      last_loss = std::max(last_loss, count.last_loss.value_or(cut));
    }
    if (last_loss == cut) throw std::runtime_error("the cut lost no probe");

    return Seconds(last_loss - cut);
  }

 private:
  const Fabric& fabric_;
  Simulator& simulator_;
  OpenSm& opensm_;
  Fabric left_;
};

// With no `engine`, mapperd routes.
std::vector<double> Outages(const Fabric& fabric, const std::string& engine, int runs) {
  Site site(fabric);
  BringUp(site, engine);
  Cutter cutter(site.fabric(), site.simulator(), site.opensm());
  std::vector<double> seconds(runs);
  for (int run = 0; run < runs; ++run) {
    seconds[run] = cutter.Outage(run);
    if (!engine.empty()) continue;
    site.Settle(cutter.left());
  }
  if (engine.empty()) PrintSteps(site.History(), "link down");
  return seconds;
}

// The agent stops just before each cut, so that every round waits for it.
std::vector<double> ClusterOutages(const Fabric& fabric) {
  const MemoryFolders in_memory;
  Cluster cluster(fabric, {.agents = kAgents, .settings = "mode = 'route'\n"});
  in_memory.Serve(cluster);
  cluster.BringUp();
  Cutter cutter(cluster.fabric(), cluster.simulator(), cluster.opensm());
  std::vector<double> seconds(kRuns);
  for (int run = 0; run < kRuns; ++run) {
    seconds[run] = cutter.Outage(run, [&] { cluster.agent(run).Stop(); });
    cluster.agent(run).Continue();
    cluster.Converge(cutter.left());
  }
  PrintSteps(Must(cluster.candidate(0).Reader().GetHistory(0)), "link down");
  return seconds;
}

double Report(const char* label, const std::vector<double>& seconds) {
  fmt::print("  {}: {:.3f} s\n", label, fmt::join(seconds, " "));
  std::fflush(stdout);
  return Median(seconds);
}

void Measure(const std::string& name) {
  const Fabric fabric = BenchFabric(name);
  fmt::print("{}\n", name);
  // The cache does not cover a cut. After one, ftree gives up and minhop runs in its place.
  const double ftree = Report("ftree", Outages(fabric, kFtreeWithCache, 1));
  const double outage = Report("mapperd", Outages(fabric, "", kRuns));
  const double in_cluster = Report("mapperd in a cluster", ClusterOutages(fabric));
  const double minhop = Report("minhop", Outages(fabric, "routing_engine minhop\n", kRuns));
  fmt::print("  {:.0f} times shorter, and in a cluster {:.0f} times\n",
             std::min(minhop, ftree) / outage, std::min(minhop, ftree) / in_cluster);
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-3456", "ft3-11664"},
                                      mapperd::test::Measure);
}
