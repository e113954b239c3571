// bench-reboot [FABRIC...]: how long a rebooted host waits to be Active, beside OpenSM's ftree with
// its cache, and whose processor time that is. All on ibsim.

#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "fmt/format.h"
#include "tools/bench/bench.h"
#include "tools/sim/site.h"
#include "tools/sim/traffic.h"

namespace mapperd::test {
namespace {

constexpr int kReboots = 5;

// A site that runs only during its own reboots, so that two can take turns.
class Rebooter {
 public:
  // With no `engine`, mapperd routes.
  Rebooter(const Fabric& fabric, const std::string& engine) : site_(fabric), ours_(engine.empty()) {
    BringUp(site_, engine);
    Signal(SIGSTOP);
  }

  // From a rebooted host's link coming up until a probe reaches it.
  void Reboot(int run) {
    Signal(SIGCONT);
    const std::vector<const EndPort*> hosts = HostsInLeafOrder(site_.fabric());
    const EndPort& host = *hosts[hosts.size() * (2 * run + 1) / (2 * kReboots + 1)];
    const auto traffic = Must(Traffic::Start(site_.simulator(), hosts[0]->id.node,
                                             std::array{host.lid}, {.probes_per_second = 200}));
    const int sweeps = site_.opensm().sweeps();
    Must(site_.simulator().Clear(host.id.node));
    Must(site_.opensm().WaitForSweeps(sweeps + 1, kPatience));
    if (ours_) site_.Settle(WithoutNodes(site_.fabric(), std::array{host.id.node}));
    const double opensm = CpuSeconds(site_.opensm().process().pid());
    const double daemon = DaemonSeconds();
    const double probes = Probes();
    const Clock::time_point up = Clock::now();
    Must(site_.simulator().ReLink(host.id.node));
    Must(site_.opensm().WaitForSweeps(sweeps + 2, kPatience));
    opensm_.push_back(CpuSeconds(site_.opensm().process().pid()) - opensm);
    daemon_.push_back(DaemonSeconds() - daemon);
    probes_.push_back(Probes() - probes);
    Must(traffic->WaitForCleanRound(kPatience));
    if (ours_) site_.Settle(site_.fabric());
    waits_.push_back(Seconds(Must(traffic->Take())[0].last_loss.value() - up));
    Signal(SIGSTOP);
  }

  double Report(const char* label) const {
    fmt::print(
        "  {}: {:.2f} s; processor time of OpenSM {:.2f} s, of mapperd {:.3f} s; {} probes\n",
        label, fmt::join(waits_, " "), Median(opensm_), Median(daemon_), Median(probes_));
    return Median(waits_);
  }

 private:
  void Signal(int signal) {
    site_.opensm().process().Signal(signal);
    if (ours_) site_.daemon().Signal(signal);
  }
  double DaemonSeconds() { return ours_ ? CpuSeconds(site_.daemon().pid()) : 0; }
  double Probes() const { return ours_ ? site_.Status().value().probes_sent : 0; }

  Site site_;
  bool ours_;
  std::vector<double> waits_;
  std::vector<double> opensm_;
  std::vector<double> daemon_;
  std::vector<double> probes_;
};

// The two are close, so they take turns: a drift in the machine's speed then favours neither.
void Measure(const std::string& name) {
  const Fabric fabric = BenchFabric(name);
  fmt::print("{}\n", name);
  Rebooter peer(fabric, kFtreeWithCache);
  Rebooter ours(fabric, "");
  for (int run = 0; run < kReboots; ++run) {
    peer.Reboot(run);
    ours.Reboot(run);
  }
  const double wait = ours.Report("mapperd");
  fmt::print("  {:.2f} times as long\n", wait / peer.Report("ftree -A"));
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-3456", "ft3-11664"},
                                      mapperd::test::Measure);
}
