// bench-observe [FABRIC...]
//
// Observe mode at its default settings, beside stock OpenSM: how long a host's reboot and a cut
// link take to reach a client of libmapclient, with notices and by polling alone, and the probes
// that it sends when idle. The peers are OpenSM's own sweep, and one pass of ibnetdiscover and
// dump_fts.
#include <thread>

#include "core/fabric/paths.h"
#include "fmt/core.h"
#include "libmapclient/include/mapclient.h"
#include "tools/bench/bench.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

void Check(mapc_status status) {
  if (status != MAPC_OK) throw std::runtime_error(mapc_status_text(status));
}

// A job that watches the map.
class Watcher {
 public:
  explicit Watcher(const std::filesystem::path& run_dir) {
    Check(mapc_snapshot_open(run_dir.c_str(), &snapshot_));
    Check(mapc_watch_open(run_dir.c_str(), snapshot_, &watch_));
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() {
    mapc_watch_close(watch_);
    mapc_snapshot_close(snapshot_);
  }

  // Takes the next epoch, if one comes within a few milliseconds.
  void Advance() {
    mapc_snapshot* next = nullptr;
    if (mapc_watch_next(watch_, 10, &next) == MAPC_OK) {
      mapc_snapshot_close(std::exchange(snapshot_, next));
    }
  }

  bool IsIn(Guid port, mapc_port_state state) const {
    std::uint32_t host = 0;
    std::uint32_t index = 0;
    mapc_port found{};
    Check(mapc_snapshot_find_guid(snapshot_, Raw(port), &host, &index));
    Check(mapc_snapshot_port(snapshot_, host, index, &found, sizeof found));
    return found.state == state;
  }
  // Whether every route between `port` and `others` delivers, both ways.
  bool Joins(Guid port, std::span<const Guid> others) const {
    std::uint32_t hops = 0;
    return std::ranges::all_of(others, [&](Guid other) {
      return mapc_snapshot_hops(snapshot_, Raw(port), Raw(other), &hops) == MAPC_OK &&
             mapc_snapshot_hops(snapshot_, Raw(other), Raw(port), &hops) == MAPC_OK;
    });
  }
  // The links from one switch to another, or 0 if there is no route.
  std::uint32_t Hops(Guid from, Guid to) const {
    std::uint32_t hops = 0;
    mapc_snapshot_hops(snapshot_, Raw(from), Raw(to), &hops);
    return hops;
  }

 private:
  mapc_snapshot* snapshot_ = nullptr;
  mapc_watch* watch_ = nullptr;
};

struct Milestone {
  std::string name;
  std::function<bool()> is_reached;
  double seconds = -1;
};

// Makes a change, and prints when each milestone and the end of OpenSM's sweep came.
void TimeChange(Site& site, Watcher& watcher, const std::function<absl::Status()>& change,
                std::vector<Milestone> milestones) {
  const int sweeps = site.opensm().subnet_ups();
  milestones.push_back({"", [&] { return site.opensm().subnet_ups() > sweeps; }});
  const Clock::time_point start = Clock::now();
  Must(change());
  site.WaitFor(milestones[0].name, [&] {
    watcher.Advance();
    for (Milestone& one : milestones) {
      if (one.seconds < 0 && one.is_reached()) one.seconds = Seconds(Clock::now() - start);
    }
    return std::ranges::all_of(milestones, [](const Milestone& one) { return one.seconds >= 0; });
  });
  for (const Milestone& one : std::span(milestones).first(milestones.size() - 1)) {
    fmt::print("    {:<34} {:6.2f} s   OpenSM's sweep ended after {:.2f} s\n", one.name,
               one.seconds, milestones.back().seconds);
  }
  std::fflush(stdout);
  std::this_thread::sleep_for(3s);  // Each change is measured by itself.
}

double ProbesPerSecond(const Site& site, Clock::duration over) {
  const std::uint64_t before = site.Status()->probes_sent;
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(over);
  return static_cast<double>(site.Status()->probes_sent - before) / Seconds(Clock::now() - start);
}

// Idle is when every counter has been compared once, and OpenSM's light sweep has shown.
void MeasureIdle(const Site& site, Clock::time_point started) {
  site.WaitFor("a comparison of every counter", [&] {
    std::this_thread::sleep_for(500ms);
    const Health health = Must(Must(ReaderAt(site.run_dir())).GetHealth());
    return health.ports_compared == health.ports_watched;
  });
  fmt::print("    {:<34} {:6.2f} s after the start\n", "every port's counters compared",
             Seconds(Clock::now() - started));
  std::this_thread::sleep_until(started + 12s);
  fmt::print("    {:<34} {:6.0f} probes a second; OpenSM's light sweep sends {:.0f}\n", "idle",
             ProbesPerSecond(site, 15s), Count(site.fabric()).switches / 10.0);
}

// `turn` picks another host and another cable each time, since OpenSM mutes a switch that traps.
void MeasureChanges(Site& site, std::size_t turn) {
  const Fabric& fabric = site.fabric();
  const Map map = site.ActiveMap();
  std::vector<Guid> hosts;
  for (const EndPort* end : HostsInLeafOrder(map.fabric)) hosts.push_back(end->guid);
  const EndPort& host = *map.fabric.FindEndPort(hosts[hosts.size() * turn / 3]);
  const Node& leaf = map.fabric.SwitchAt(*host.row);
  const auto uplink = std::ranges::find_if(
      leaf.ports, [&](const Port& port) { return port.peer && fabric.RowOf(port.peer->node); });
  if (uplink == leaf.ports.end()) throw std::runtime_error("there is no cable between switches");
  const Guid near = leaf.ports[0].guid;
  const Guid far = map.fabric.Find(uplink->peer->node)->ports[0].guid;

  Simulator& simulator = site.simulator();
  Watcher client(site.run_dir());
  const auto is_joined = [&] { return client.Joins(host.guid, hosts); };
  TimeChange(
      site, client, [&] { return simulator.Clear(host.id.node); },
      {{"reboot: the host is gone", [&] { return client.IsIn(host.guid, MAPC_PORT_DOWN); }}});
  TimeChange(site, client, [&] { return simulator.ReLink(host.id.node); },
             {{"reboot: it is Active, with routes",
               [&] { return client.IsIn(host.guid, MAPC_PORT_ACTIVE) && is_joined(); }}});
  const auto is_cut = [&] { return client.Hops(near, far) != 1; };
  TimeChange(site, client, [&] { return simulator.Unlink(*uplink->peer); },
             {{"cut: the link is down", is_cut},
              {"cut: the new tables", [&] { return is_cut() && is_joined(); }}});
  fmt::print("    {:<34} {:6}\n", "entries that differ from dump_fts",
             site.EntriesDifferingFrom(site.ActiveMap()));
}

void Measure(const std::string& name) {
  Site site(BenchFabric(name));
  Must(site.StartOpenSm("").WaitForSubnetUp());
  fmt::print("{}: {} switches, {} adapters\n", name, Count(site.fabric()).switches,
             Count(site.fabric()).adapters);
  Clock::time_point start = Clock::now();
  for (const char* tool : {"ibnetdiscover", "dump_fts"}) {
    Must(OutputOf(Must(site.simulator().At(site.head(), {tool}))));
  }
  fmt::print("  one pass of ibnetdiscover and dump_fts: {:.2f} s\n", Seconds(Clock::now() - start));

  for (const bool has_notices : {false, true}) {
    fmt::print("  {}\n", has_notices ? "with notices" : "by polling alone");
    start = Clock::now();
    site.model().SetReportsLost(!has_notices);
    site.StartDaemon("");
    site.WaitForStatus("a subscription", [](const SiteStatus& status) {
      return status.installed && status.notes.find("manager's notices") != std::string::npos;
    });
    if (!has_notices) MeasureIdle(site, start);
    MeasureChanges(site, has_notices ? 2 : 1);
    site.daemon().Stop();
  }
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-3456"},
                                      mapperd::test::Measure);
}
