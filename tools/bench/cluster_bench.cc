// bench-cluster [FABRIC...]: 200 real agents under three candidates and etcd, on loopback. How soon
// a change is active on all, what a reboot sends them, what they cost when idle, and how soon there
// is a new coordinator, beside OpenSM's own failover.

#include <fstream>
#include <regex>
#include <thread>

#include "absl/strings/str_split.h"
#include "core/fabric/host_report.h"
#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "fmt/format.h"
#include "tools/bench/bench.h"
#include "tools/bench/memory_folders.h"
#include "tools/sim/cluster.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

constexpr int kAgents = 200;
constexpr int kAtOnce = 10;
constexpr int kRuns = 3;
constexpr auto kIdleTime = 60s;
constexpr auto kCalm = 75s;  // Longer than an agent waits to save its map.

void Report(std::string_view label, std::vector<double> values, std::string_view unit) {
  std::ranges::sort(values);
  fmt::print("  {}: least {:.4g}, median {:.4g}, most {:.4g} {}\n", label, values.front(),
             Median(values), values.back(), unit);
  std::fflush(stdout);
}

double PrivateMegabytes(pid_t pid) {
  std::ifstream file(fmt::format("/proc/{}/smaps_rollup", pid));
  double bytes = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("Private_")) bytes += 1024 * std::stod(line.substr(line.find(':') + 1));
  }
  return bytes / 1e6;
}

class Trial {
 public:
  explicit Trial(const Fabric& fabric)
      : cluster_(fabric, {.opensms = 2, .agents = kAgents, .settings = "mode = 'route'\n"}),
        left_(fabric) {
    in_memory_.Serve(cluster_);
    cluster_.StartEtcd(3);
    for (int i = 0; i < 3; ++i) cluster_.candidate(i).Start();
    Must(cluster_.StartOpenSm(0).WaitForSubnetUp(1, kPatience));
    cluster_.Converge(left_);
    // A few at a time: here they all fetch the map with the same two cores that etcd needs.
    for (int first = 0; first < kAgents; first += kAtOnce) {
      for (int i = first; i < first + kAtOnce; ++i) cluster_.agent(i).Start();
      cluster_.WaitFor("agents to join", [&] {
        const auto has_map = [](const ClusterNode& node) {
          return !node.is_running() || node.ServedEpoch() != Epoch{};
        };
        return std::ranges::all_of(cluster_.nodes(), has_map);
      });
    }
    cluster_.Converge(left_);
    fmt::print("  of {} nodes, {} are connected to the coordinator\n", cluster_.nodes().size(),
               cluster_.candidate(0).Status().value().children);
    std::fflush(stdout);
    std::this_thread::sleep_for(kCalm);
  }

  void MeasureChanges() {
    std::vector<double> drains;
    std::vector<double> cuts;
    const std::vector<const EndPort*> hosts = HostsInLeafOrder(cluster_.fabric());
    for (int run = 0; run < kRuns; ++run) {
      const Node& leaf = cluster_.fabric().SwitchAt(*hosts[hosts.size() * (run + 1) / 5]->row);
      const PortId cable{leaf.guid, static_cast<PortNum>(leaf.ports.size() - 1)};
      const int sweeps = cluster_.opensm().sweeps();
      cuts.push_back(TimeToAll([&] { Must(cluster_.simulator().Unlink(cable)); }));
      left_ = WithoutLinks(left_, std::array{cable});
      Must(cluster_.opensm().WaitForSweeps(sweeps + 1, kPatience));
      cluster_.Converge(left_);
      const std::string link = fmt::format("{}:{}", ToString(leaf.guid), Raw(cable.port) - 1);
      TimeToAll([&] { cluster_.candidate(0).Mapctl({"drain", "link", link}); });
      // From the proposal on: what comes before is mapctl's own work, and the scoring.
      drains.push_back(Seconds(WallTime() - LastRecord().at));
      fmt::print("  {} of {} nodes acknowledged the drain\n", LastRecord().acknowledged,
                 LastRecord().asked);
    }
    Report("from a cut until its map is active on all", cuts, "s");
    Report("from the proposal of a drain until it is active on all", drains, "s");
  }

  // The host leaves, and returns with a new boot id. Whatever else is sent meanwhile counts too.
  void MeasureReboot() {
    std::vector<ClusterNode*> others = cluster_.agents();
    const auto leaf = std::ranges::find_if(
        others, [](ClusterNode* agent) { return agent->Status().value().children == 0; });
    ClusterNode& host = **leaf;
    others.erase(leaf);
    const std::filesystem::path boot_id = cluster_.simulator().directory() / "boot_id";
    Must(ReplaceFile(boot_id, "5b1c0d1e-7a3f-4c2b-9e8d-0123456789ab\n"));
    host.setup().prefix = {
        "unshare", "--map-root-user",
        "--mount", "sh",
        "-c",      R"(mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@")",
        boot_id};
    const Map before = cluster_.Converge(left_);
    const int sweeps = cluster_.opensm().sweeps();
    const Clock::time_point start = Clock::now();

    BytesReceived();
    host.Kill();
    Must(cluster_.simulator().Clear(host.adapter()));
    Must(cluster_.opensm().WaitForSweeps(sweeps + 1, kPatience));
    cluster_.Converge(WithoutNodes(left_, std::array{host.adapter()}));
    Must(cluster_.simulator().ReLink(host.adapter()));
    cluster_.Converge(left_);
    host.Start();
    const Map after = cluster_.WaitForMap("the new incarnation", [&](const Map& map) {
      const AgentReport& reported = map.fabric.Find(host.adapter())->reported;
      return reported.host->incarnation != 0 &&
             reported != before.fabric.Find(host.adapter())->reported;
    });
    std::map<pid_t, Received> now = BytesReceived();
    std::vector<double> down;
    std::vector<double> up;
    for (const ClusterNode* agent : others) {
      down.push_back(now[agent->pid()].from_parent);
      up.push_back(now[agent->pid()].from_children);
    }
    fmt::print("  a reboot took {:.0f} s and {} epochs\n", Seconds(Clock::now() - start),
               Raw(after.epoch) - Raw(before.epoch));
    Report("sent down to each agent", down, "bytes");
    Report("sent up to each by its children", up, "bytes");
  }

  void MeasureIdle() {
    std::this_thread::sleep_for(kCalm);
    const std::vector<ClusterNode*> agents = cluster_.agents();
    std::vector<double> percent(agents.size());
    std::vector<double> megabytes(agents.size());
    for (std::size_t i = 0; i < agents.size(); ++i) percent[i] = CpuSeconds(agents[i]->pid());
    std::this_thread::sleep_for(kIdleTime);
    for (std::size_t i = 0; i < agents.size(); ++i) {
      percent[i] = 100 * (CpuSeconds(agents[i]->pid()) - percent[i]) / Seconds(kIdleTime);
      megabytes[i] = PrivateMegabytes(agents[i]->pid());
    }
    Report("an idle agent's time", percent, "% of a core");
    Report("its private memory", megabytes, "MB");
  }

  void MeasureFailovers() {
    std::vector<double> elected;
    std::vector<double> serving;
    for (int run = 0; run < kRuns; ++run) {
      ClusterNode& dead = cluster_.WaitForCoordinator();
      const Clock::time_point start = Clock::now();
      dead.Kill();
      ClusterNode& heir = cluster_.WaitForCoordinator(&dead);
      elected.push_back(Seconds(Clock::now() - start));
      // It takes a change only once it has discovered the fabric and verified the routes.
      const AdminChange change{.kind = run % 2 == 0 ? AdminChange::Kind::kFreeze
                                                    : AdminChange::Kind::kThaw};
      cluster_.WaitFor("the heir to have every node, and to commit", [&] {
        if (heir.Status().value().nodes < kAgents + 2) return false;
        const auto deadline = std::chrono::system_clock::now() + kDeadline;
        return Must(ApiClient::Connect(heir.run_dir(), ApiClient::Role::kAdmin, deadline))
            .Apply(change)
            .ok();
      });
      serving.push_back(Seconds(Clock::now() - start));
      dead.Start();
      cluster_.WaitForStatus(dead, "the lead to return to the master's node",
                             [](const SiteStatus& status) { return status.is_coordinator; });
      cluster_.Converge(left_);
    }
    Report("from kill -9 to a new coordinator", elected, "s");
    Report("and to its first commit, with every node", serving, "s");

    OpenSm& standby = cluster_.StartOpenSm(1);
    Must(standby.WaitForLog("STANDBY", 1, kPatience));
    const Clock::time_point start = Clock::now();
    Must(cluster_.opensm().Kill());
    Must(standby.WaitForLog("Entering MASTER state", 1, kPatience));
    const double peer = Seconds(Clock::now() - start);
    fmt::print("  OpenSM's standby: {:.1f} s, {:.0f} times as long\n", peer,
               peer / Median(elected));
  }

 private:
  struct Received {
    double from_parent = 0;
    double from_children = 0;
  };

  EpochRecord LastRecord() { return Must(cluster_.candidate(0).Reader().GetHistory(1)).front(); }

  // Until a job on each node has found a later epoch.
  double TimeToAll(const std::function<void()>& change) {
    const Epoch before = cluster_.candidate(0).ServedEpoch();
    const Clock::time_point start = Clock::now();
    change();
    for (const ClusterNode& node : cluster_.nodes()) {
      if (!WaitUntil([&] { return node.ServedEpoch() > before; })) {
        throw std::runtime_error(node.name() + " has no new map\n" + cluster_.Describe());
      }
    }
    return Seconds(Clock::now() - start);
  }

  // Since the last call, as the kernel counts them: with TLS and HTTP/2, and without TCP's headers.
  std::map<pid_t, Received> BytesReceived() {
    std::set<int> listening;
    for (const ClusterNode& node : cluster_.nodes()) listening.insert(node.port());
    const std::regex socket(R"(:(\d+) +(\S+:\d+) +users:\S*pid=(\d+).* bytes_received:(\d+))");
    const std::string text = Must(OutputOf({.argv = {"ss", "-HOtinp", "state", "established"}}));
    std::map<pid_t, Received> received;
    for (const std::string& line : std::vector<std::string>(absl::StrSplit(text, '\n'))) {
      std::smatch found;
      if (!std::regex_search(line, found, socket)) continue;
      Received& sum = received[std::stoi(found[3])];
      const double total = std::stod(found[4]);
      (listening.contains(std::stoi(found[1])) ? sum.from_children : sum.from_parent) +=
          total - std::exchange(sockets_[found.str(1) + " " + found.str(2)], total);
    }
    return received;
  }

  MemoryFolders in_memory_;
  Cluster cluster_;
  Fabric left_;
  std::map<std::string, double> sockets_;  // What each had received.
};

void Measure(const std::string& name) {
  fmt::print("{}\n", name);
  Trial trial(BenchFabric(name));
  trial.MeasureChanges();
  trial.MeasureReboot();
  trial.MeasureIdle();
  trial.MeasureFailovers();
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-11664"},
                                      mapperd::test::Measure);
}
