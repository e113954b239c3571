// bench-outage [FABRIC...]: how long routes stay dead after a leaf's uplink is cut, and how long a
// rebooted host waits to be Active, beside stock OpenSM's engines. All on ibsim.

#include "fmt/format.h"
#include "mapperd/fabric/changes.h"
#include "mapperd/fabric/paths.h"
#include "tests/support/site.h"
#include "tests/support/traffic.h"
#include "tools/bench/bench.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 10min;
constexpr int kRuns = 3;
constexpr int kReboots = 5;
constexpr std::size_t kTargets = 12;  // Few, so that a round of probes takes about a millisecond.

class Trial {
 public:
  // With no `engine`, mapperd routes.
  Trial(const Fabric& fabric, const std::string& engine) : site_(fabric), ours_(engine.empty()) {
    if (ours_) site_.StartDaemon("mode = 'route'\n");
    Must(site_.StartOpenSm(ours_ ? kWithPlugin : engine).WaitForSubnetUp(1, kPatience));
    if (ours_) site_.Settle(fabric);
    left_ = fabric;
  }

  void Signal(int signal) {
    site_.opensm().process().Signal(signal);
    if (ours_) site_.daemon().Signal(signal);
  }

  // Cuts an uplink of a leaf far from the subnet manager. A host there probes others, there and
  // back, over routes that the tables show to cross that cable in each direction.
  double Outage(int run) {
    const Fabric& fabric = site_.fabric();
    const std::vector<const EndPort*> hosts = HostsInLeafOrder(fabric);
    const EndPort& source = *hosts[hosts.size() * (run + 1) / (kRuns + 2)];
    const Node& leaf = fabric.SwitchAt(*source.row);
    std::vector<Lid> targets;
    const std::map<int, int> leaf_table = TableOf(leaf);
    const PortId cable = CableInto(source, *hosts[0]);
    // Every answer comes down that cable; these probes go up it too.
    for (std::size_t i = 0; i < hosts.size() && targets.size() < kTargets; ++i) {
      const EndPort& host = *hosts[i * 7919 % hosts.size()];
      const bool goes_up_it = leaf_table.at(Raw(host.lid)) == Raw(cable.port);
      if (host.row != source.row && (goes_up_it || targets.size() % 2 == 1))
        targets.push_back(host.lid);
    }
    const auto traffic = Must(
        Traffic::Start(site_.simulator(), source.id.node, targets, {.probes_per_second = 5000}));
    Must(traffic->WaitForCleanRound());
    Must(traffic->Take());

    const int sweeps = site_.opensm().subnet_ups();
    const Clock::time_point cut = Clock::now();
    Must(site_.simulator().Unlink(cable));
    left_ = WithoutLinks(left_, std::array{cable});
    Must(site_.opensm().WaitForSubnetUp(sweeps + 1, kPatience));
    Must(traffic->WaitForCleanRound(kPatience));
    Clock::time_point last_loss = cut;
    for (const TrafficCount& count : Must(traffic->Take())) {
      last_loss = std::max(last_loss, count.last_loss.value_or(cut));
    }
    if (last_loss == cut) throw std::runtime_error("the cut lost no probe");
    if (ours_) PrintSteps();
    return Seconds(last_loss - cut);
  }

  // From a rebooted host's link coming up until a probe reaches it.
  double Reboot(int run) {
    const std::vector<const EndPort*> hosts = HostsInLeafOrder(site_.fabric());
    const EndPort& host = *hosts[hosts.size() * (2 * run + 1) / (2 * kReboots + 1)];
    const auto traffic = Must(Traffic::Start(site_.simulator(), hosts[0]->id.node,
                                             std::array{host.lid}, {.probes_per_second = 200}));
    const int sweeps = site_.opensm().subnet_ups();
    Must(site_.simulator().Clear(host.id.node));
    Must(site_.opensm().WaitForSubnetUp(sweeps + 1, kPatience));
    if (ours_) site_.Settle(WithoutNodes(left_, std::array{host.id.node}));
    const Clock::time_point up = Clock::now();
    Must(site_.simulator().ReLink(host.id.node));
    Must(site_.opensm().WaitForSubnetUp(sweeps + 2, kPatience));
    Must(traffic->WaitForCleanRound(kPatience));
    if (ours_) site_.Settle(left_);
    return Seconds(Must(traffic->Take())[0].last_loss.value() - up);
  }

 private:
  // By LID, as ibroute reads it.
  std::map<int, int> TableOf(const Node& node) {
    const std::string text = Must(OutputOf(Must(site_.simulator().At(
        site_.head(), {"ibroute", "-n", std::to_string(Raw(node.ports[0].lid))}))));
    std::map<int, int> table;
    for (auto at = text.find("\n0x"); at != std::string::npos; at = text.find("\n0x", at + 1)) {
      char* rest = nullptr;
      const auto lid = static_cast<int>(std::strtol(&text[at + 1], &rest, 16));
      table[lid] = static_cast<int>(std::strtol(rest, nullptr, 10));
    }
    return table;
  }

  // The uplink of `to`'s leaf by which packets from `from` come in.
  PortId CableInto(const EndPort& to, const EndPort& from) {
    const Fabric& fabric = site_.fabric();
    PortId in{fabric.switches()[*from.row]};
    while (in.node != fabric.switches()[*to.row]) {
      const Node& node = *fabric.Find(in.node);
      in = node.ports.at(TableOf(node).at(Raw(to.lid))).peer.value();
    }
    return in;
  }

  void PrintSteps() {
    site_.Settle(left_);
    for (const EpochRecord& record : site_.History()) {
      if (!record.cause.starts_with("link down")) continue;
      fmt::print("  {} blocks in {} waves; ms:", record.blocks, record.waves);
      for (const auto& [name, took] : record.steps)
        fmt::print(" {} {:.1f}", name, 1e3 * Seconds(took));
      return fmt::print("\n");
    }
  }

  Site site_;
  bool ours_;
  Fabric left_;
};

double Report(const char* label, const std::vector<double>& seconds) {
  fmt::print("  {}: {:.3f} s\n", label, fmt::join(seconds, " "));
  std::fflush(stdout);
  return Median(seconds);
}

std::vector<double> Outages(Trial& trial, int runs) {
  std::vector<double> seconds(runs);
  for (int run = 0; run < runs; ++run) seconds[run] = trial.Outage(run);
  return seconds;
}

void Measure(const std::string& name) {
  const Fabric fabric = BenchFabric(name);
  fmt::print("{}\n", name);
  std::optional<Trial> ours(std::in_place, fabric, "");
  ours->Signal(SIGSTOP);
  std::optional<Trial> peer(std::in_place, fabric, "routing_engine ftree\nuse_ucast_cache TRUE\n");
  // These two are close, so they take turns: a drift in the machine's speed then favours neither.
  std::vector<double> reboots;
  std::vector<double> cached;
  for (int run = 0; run < kReboots; ++run) {
    cached.push_back(peer->Reboot(run));
    peer->Signal(SIGSTOP);
    ours->Signal(SIGCONT);
    reboots.push_back(ours->Reboot(run));
    ours->Signal(SIGSTOP);
    peer->Signal(SIGCONT);
  }
  const double reboot = Report("reboot, mapperd", reboots);
  fmt::print("  {:.2f} times as long\n", reboot / Report("reboot, ftree -A", cached));

  // The cache does not cover a cut. After one, ftree gives up and minhop runs in its place.
  const double ftree = Report("outage, ftree", Outages(*peer, 1));
  peer.reset();
  ours->Signal(SIGCONT);
  const double outage = Report("outage, mapperd", Outages(*ours, kRuns));
  ours.reset();
  peer.emplace(fabric, "routing_engine minhop\n");
  const double minhop = Report("outage, minhop", Outages(*peer, kRuns));
  fmt::print("  {:.0f} times shorter\n", std::min(minhop, ftree) / outage);
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-3456", "ft3-11664"},
                                      mapperd::test::Measure);
}
