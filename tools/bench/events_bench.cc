// bench-events [FABRIC...]: how long hosts and routes stay dead after each kind of event, in a
// cluster with one agent stopped, beside stock OpenSM's two engines with their cache. The places
// and moments are seeded, and are the same for each. $MAPPERD_EVENTS chooses some of the kinds,
// such as "return,cable".

#include <random>
#include <thread>

#include "absl/strings/str_split.h"
#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "fmt/format.h"
#include "tools/bench/bench.h"
#include "tools/bench/memory_folders.h"
#include "tools/bench/route_tracer.h"
#include "tools/sim/traffic.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using Hosts = std::vector<const EndPort*>;
using Waits = std::vector<double>;  // In seconds.

constexpr std::size_t kEvents = 10;
constexpr int kAgents = 20;
constexpr int kProbesPerSecond = 2000;

// A fabric that is up, under mapperd or under a stock engine.
struct Subject {
  const Fabric& fabric;
  Simulator& simulator;
  OpenSm& opensm;
  std::function<void()> before_event = [] {};
  std::function<void(const Fabric& expected)> settle = [](const Fabric&) {};
};

class Trial {
 public:
  explicit Trial(const Subject& subject) : subject_(subject), left_(subject.fabric) {}

  Waits HostReturns() {
    Waits waits;
    for (const EndPort* host : PickHosts(kEvents)) {
      TakeDown({host});
      waits.push_back(BringBack({host}, 1, 0s, {})[0]);
    }
    return waits;
  }

  // Another host goes down every 0.75 s for 30 s, and the hosts return in the first third of that.
  Waits HostsReturnWhileOthersGoDown() {
    constexpr int kOthers = 40;
    Hosts hosts = PickHosts(kEvents + kOthers);
    const Hosts others(hosts.begin() + kEvents, hosts.end());
    hosts.resize(kEvents);
    TakeDown(hosts);
    const Waits waits = BringBack(hosts, kEvents, 10s, others);
    BringBack(others, 1, 0s, {});
    return waits;
  }

  // Only some are timed, since probes to all would take too long to go round.
  Waits ManyHostsBoot() {
    const Hosts hosts = PickHosts(500);
    TakeDown(hosts);
    return BringBack(hosts, 2 * kEvents, 60s, {});
  }

  Waits CablesFail() { return BreakRoutes(/*kills_switch=*/false); }
  Waits SwitchesDie() { return BreakRoutes(/*kills_switch=*/true); }

 private:
  Clock::duration UpTo(Clock::duration most) {
    return most * static_cast<int>(random_() % 1000) / 1000;
  }

  // None that runs a daemon or sends the probes.
  Hosts PickHosts(std::size_t count) {
    Hosts hosts(hosts_.begin() + kAgents + 4, hosts_.end() - 4);
    std::erase_if(hosts, [&](const EndPort* host) { return host->id.node == hosts_[0]->id.node; });
    std::ranges::shuffle(hosts, random_);
    hosts.resize(std::min(count, hosts.size()));
    return hosts;
  }

  void Settle(int sweeps_before, const Fabric& expected) {
    Must(subject_.opensm.WaitForSweeps(sweeps_before + 1, kPatience));
    subject_.settle(expected);
  }

  void TakeDown(const Hosts& hosts) {
    std::vector<Guid> adapters;
    int sweeps = 0;
    for (const EndPort* host : hosts) {
      sweeps = subject_.opensm.sweeps();
      Must(subject_.simulator.Clear(adapters.emplace_back(host->id.node)));
    }
    Settle(sweeps, WithoutNodes(left_, adapters));
  }

  // Plugs each host in at a moment within `period`, while `leaving` go down in turn. Returns the
  // waits of the first `timed` hosts, from the link's return to the last probe that was lost.
  Waits BringBack(const Hosts& hosts, std::size_t timed, Clock::duration period,
                  const Hosts& leaving) {
    struct Step {
      const EndPort* host;
      bool returns;
    };
    std::multimap<Clock::duration, Step> schedule;
    std::vector<Guid> gone;
    for (const EndPort* host : hosts) schedule.emplace(UpTo(period), Step{host, true});
    for (const EndPort* host : leaving) {
      schedule.emplace(750ms * gone.size(), Step{host, false});
      gone.push_back(host->id.node);
    }
    std::vector<Lid> targets;
    for (const EndPort* host : std::span(hosts).first(timed)) targets.push_back(host->lid);
    const auto traffic = StartTraffic(*hosts_[0], targets);

    subject_.before_event();
    std::map<Lid, Clock::time_point> returned_at;
    int sweeps = 0;
    const Clock::time_point start = Clock::now();
    for (const auto& [offset, step] : schedule) {
      if (&step == &schedule.rbegin()->second) sweeps = subject_.opensm.sweeps();
      std::this_thread::sleep_until(start + offset);
      returned_at[step.host->lid] = Clock::now();
      Simulator& simulator = subject_.simulator;
      Must(step.returns ? simulator.ReLink(step.host->id.node)
                        : simulator.Clear(step.host->id.node));
    }
    Must(traffic->WaitForCleanRound(kPatience));
    Waits waits;
    for (const TrafficCount& count : Must(traffic->Take())) {
      waits.push_back(Seconds(count.last_loss.value() - returned_at.at(count.target)));
    }
    Settle(sweeps, WithoutNodes(left_, gone));
    return waits;
  }

  // Breaks a hop of a route between two hosts, and probes that route and others that share the hop.
  // Every third fault comes during a full sweep. Nothing is mended, so the faults add up.
  Waits BreakRoutes(bool kills_switch) {
    Waits waits;
    while (waits.size() < kEvents) {
      const Hosts hosts = PickHosts(200);
      const Clock::duration delay = UpTo(1s);
      const std::size_t choice = random_();
      RouteTracer tracer(subject_.fabric, subject_.simulator);
      const std::vector<PortId> route = tracer.Trace(*hosts[0], *hosts[1]);
      if (route.size() < 2) continue;
      const std::size_t hop =
          kills_switch ? 1 + choice % (route.size() - 1) : choice % route.size();
      const PortId place = route[hop];
      std::vector<Lid> targets;
      for (const EndPort* host : std::span(hosts).subspan(1)) {
        const auto is_shared = [&](PortId exit) {
          return tracer.ExitPort(*subject_.fabric.Find(exit.node), host->lid) == exit.port;
        };
        if (std::ranges::all_of(std::span(route).first(hop + !kills_switch), is_shared)) {
          targets.push_back(host->lid);
        }
      }
      targets.resize(std::min<std::size_t>(targets.size(), 8));
      const auto traffic = StartTraffic(*hosts[0], targets);
      Must(traffic->WaitForCleanRound(kPatience));
      if (waits.size() % 3 == 2) {
        subject_.opensm.process().Signal(SIGHUP);
        std::this_thread::sleep_for(delay);
      }
      subject_.before_event();
      const int sweeps = subject_.opensm.sweeps();
      const Clock::time_point start = Clock::now();
      Must(kills_switch ? subject_.simulator.Unlink(place.node) : subject_.simulator.Unlink(place));
      Must(traffic->WaitForCleanRound(kPatience));
      Clock::time_point last_loss = start;
      for (const TrafficCount& count : Must(traffic->Take())) {
        last_loss = std::max(last_loss, count.last_loss.value_or(start));
      }
      if (last_loss == start) throw std::runtime_error("the fault lost no probe");
      waits.push_back(Seconds(last_loss - start));
      left_ = kills_switch ? WithoutNodes(left_, std::array{place.node})
                           : WithoutLinks(left_, std::array{place});
      Settle(sweeps, left_);
    }
    return waits;
  }

  std::unique_ptr<Traffic> StartTraffic(const EndPort& source, std::span<const Lid> targets) {
    return Must(Traffic::Start(subject_.simulator, source.id.node, targets,
                               {.probes_per_second = kProbesPerSecond}));
  }

  const Subject& subject_;
  const Hosts hosts_ = HostsInLeafOrder(subject_.fabric);
  Fabric left_;
  std::mt19937 random_{1};
};

using Results = std::map<std::string, Waits>;  // By the kind of event.

Results RunTrials(const char* label, const Subject& subject) {
  constexpr std::pair<const char*, Waits (Trial::*)()> kKinds[] = {
      {"return", &Trial::HostReturns},
      {"rolling", &Trial::HostsReturnWhileOthersGoDown},
      {"boot", &Trial::ManyHostsBoot},
      {"cable", &Trial::CablesFail},
      {"switch", &Trial::SwitchesDie}};
  const char* chosen = std::getenv("MAPPERD_EVENTS");
  const std::set<std::string> names = absl::StrSplit(chosen ? chosen : "", ',', absl::SkipEmpty());
  Trial trial(subject);
  Results results;
  for (const auto& [name, run] : kKinds) {
    if (!names.empty() && !names.contains(name)) continue;
    const int full_sweeps = subject.opensm.subnet_ups();
    const Waits& waits = results[name] = (trial.*run)();
    fmt::print("  {}, {}: {:.3f} s; {} full sweeps\n", label, name, fmt::join(waits, " "),
               subject.opensm.subnet_ups() - full_sweeps);
    std::fflush(stdout);
  }
  return results;
}

Results RunStock(const Fabric& fabric, const std::string& engine) {
  Site site(fabric);
  BringUp(site, fmt::format("routing_engine {}\nuse_ucast_cache TRUE\n", engine));
  return RunTrials(engine.c_str(), {site.fabric(), site.simulator(), site.opensm()});
}

// The agent stops just before each event, so that a round has to wait for it.
Results RunMapperd(const Fabric& fabric) {
  const MemoryFolders in_memory;
  Cluster cluster(fabric, {.agents = kAgents, .settings = "mode = 'route'\n"});
  in_memory.Serve(cluster);
  cluster.BringUp();
  ClusterNode& agent = cluster.agent(1);
  const auto settle = [&](const Fabric& expected) {
    if (!agent.is_running()) agent.Continue();
    cluster.Converge(expected);
  };
  Results results = RunTrials("mapperd", {cluster.fabric(), cluster.simulator(), cluster.opensm(),
                                          [&] { agent.Stop(); }, settle});
  for (const char* cause : {"link down", "switch left"}) {
    PrintSteps(Must(cluster.candidate(0).Reader().GetHistory(0)), cause);
  }
  std::fflush(stdout);
  return results;
}

void Measure(const std::string& name) {
  const Fabric fabric = BenchFabric(name);
  fmt::print("{}\n", name);
  const Results ours = RunMapperd(fabric);
  const Results ftree = RunStock(fabric, "ftree");
  const Results minhop = RunStock(fabric, "minhop");
  for (const auto& [kind, waits] : ours) {
    const Waits& peer =
        std::min(ftree.at(kind), minhop.at(kind),
                 [](const Waits& a, const Waits& b) { return Median(a) < Median(b); });
    fmt::print(
        "  {}: median {:.3f} s, worst {:.3f} s; stock {:.2f} s, {:.2f} s; {:.0f} times shorter\n",
        kind, Median(waits), std::ranges::max(waits), Median(peer), std::ranges::max(peer),
        Median(peer) / Median(waits));
  }
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-3456", "ft3-11664"},
                                      mapperd::test::Measure);
}
