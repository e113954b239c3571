#include "tools/demo/scenario.h"

#include <array>
#include <cstdio>
#include <set>
#include <stdexcept>
#include <system_error>

#include "absl/strings/str_split.h"
#include "core/fabric/changes.h"
#include "core/fabric/find.h"
#include "core/fabric/pruning.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "fmt/format.h"
#include "tools/demo/targets.h"
#include "tools/sim/jobs.h"
#include "tools/sim/site.h"

namespace mapperd::demo {
namespace {

using test::Jobs;
using test::Must;

constexpr char kHoldDown[] = "1s";

template <typename... Args>
void Say(fmt::format_string<Args...> format, Args&&... arguments) {
  fmt::print("{}\n", fmt::format(format, std::forward<Args>(arguments)...));
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "output");
}

std::string Text(const FabricCounts& census) {
  return fmt::format("switches {}, adapters {}, links {}", census.switches, census.adapters,
                     census.links);
}

Disturbance Between(const Map& before, const Map& after) {
  return Compare(before.fabric, before.routing.routes, after.fabric, after.routing.routes);
}

// The shortest name by which mapctl knows a host's port.
std::string NameOf(const Fabric& fabric, const EndPort& port) {
  const NameClaim claim = ClaimOf(*fabric.Find(port.id.node));
  for (const std::string& name : {claim.host, claim.host + ":" + claim.device}) {
    if (FindEndPort(fabric, name).value_or(nullptr) == &port) return name;
  }
  return ToString(port.guid);
}

class Scenario {
 public:
  Scenario(Fabric fabric, Guid head, bool is_fat_tree)
      : site_(std::move(fabric), head), is_fat_tree_(is_fat_tree) {}

  bool Give() {
    Start();
    CheckDiscovery();
    CheckRoutes();
    StartTraffic();
    RebootHost();
    if (const std::optional<Map> repaired = CutLink()) RestoreLink(*repaired);
    if (broken_ == 0) {
      Say("\nEvery promise was kept.");
    } else {
      Say("\nPromises broken: {}. The daemon's log:\n{}", broken_, site_.DaemonLog());
    }
    return broken_ == 0;
  }

 private:
  void Step(std::string_view title) { Say("\n{}. {}", ++step_, title); }

  template <typename T>
  void Show(std::string_view what, const T& figure) {
    Say("   {:<52} {}", what, figure);
  }

  template <typename T>
  void Promise(std::string_view what, const T& figure, bool kept) {
    Show(what, fmt::format("{:<8} {}", figure, kept ? "ok" : "BROKEN"));
    broken_ += !kept;
  }
  void PromiseNone(std::string_view what, std::uint64_t count) { Promise(what, count, count == 0); }

  void Mapctl(const std::vector<std::string>& arguments) {
    Say("   $ mapctl {}", fmt::join(arguments, " "));
    const test::Finished outcome = site_.Mapctl(arguments);
    const std::string text = outcome.output + outcome.errors;
    for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      Say("     {}", std::string(line));
    }
    if (outcome.status != 0) Promise("mapctl's exit status", outcome.status, false);
  }

  void CheckTables(const Map& map) {
    PromiseNone("entries in the switches that differ from the map",
                site_.EntriesDifferingFrom(map));
  }

  void CheckSafety(const Map& map) {
    const bool safe = Verify(map.fabric, map.routing.routes).Safe();
    Promise("every port reached, with no loop of either kind", safe ? "yes" : "no", safe);
    CheckTables(map);
  }

  void Start() {
    Step("Start OpenSM with the plug-in, and mapperd in route mode");
    site_.StartDaemon(
        fmt::format("cluster = 'demo'\nmode = 'route'\nhold_down = '{}'\n", kHoldDown));
    Must(site_.StartOpenSm().WaitForSubnetUp());
    first_ = site_.Settle(site_.fabric());
    targets_ = PickTargets(first_, site_.head());
    Mapctl({"status", "--wait"});
  }

  void CheckDiscovery() {
    Step("Compare the map with what ibnetdiscover finds");
    const Fabric ours = test::AsInADump(first_.fabric);
    const Fabric theirs = Must(site_.simulator().ReadFabric(site_.head()));
    Show("mapperd", Text(Count(ours)));
    Show("ibnetdiscover", Text(Count(theirs)));
    Promise("the same nodes, names, LIDs, cables and rates",
            ours == theirs ? "yes" : Summarize(theirs, ours), ours == theirs);
  }

  void CheckRoutes() {
    Step("Read the tables back with dump_fts, and verify the routes");
    const Routes& routes = first_.routing.routes;
    Show("entries in the map", routes.switches.size() * routes.destinations.size());
    const std::uint64_t writes = site_.opensm_tap().table_writes;
    Promise("table blocks that OpenSM has written", writes,
            writes > 0);  // Shows that the tap counts.
    CheckTables(first_);
    Mapctl({"verify"});
    const EndPort& from = *targets_.senders.front();
    const EndPort& to =
        targets_.farthest
            ? *targets_.farthest
            : *first_.fabric.FindEndPort(first_.fabric.SwitchAt(*from.row).ports[0].guid);
    Mapctl({"route", NameOf(first_.fabric, from), NameOf(first_.fabric, to)});
  }

  void StartTraffic() {
    Step("Send LID-routed probes to every host, from now to the end");
    if (!targets_.farthest) return Say("   Left out: there is only one host port.");
    std::vector<Guid> nodes;
    std::vector<std::string> names;
    for (const EndPort* sender : targets_.senders) {
      nodes.push_back(sender->id.node);
      names.push_back(NameOf(first_.fabric, *sender));
    }
    Say("   From {}.", fmt::join(names, ", "));
    jobs_.emplace(
        site_.simulator(), first_, nodes,
        test::TrafficOptions{.probes_per_second = 2000, .lifetime = std::chrono::hours(1)});
    const Jobs::Tally tally = jobs_->Take();
    Show("probes sent", tally.sent);
    PromiseNone("probes lost", tally.lost);
  }

  void RebootHost() {
    Step("Reboot a host");
    if (!targets_.rebooted) return Say("   Left out: the only host runs OpenSM and mapperd.");
    std::set<Guid> distinct;
    for (const EndPort* port : targets_.rebooted->ports) distinct.insert(port->id.node);
    const std::vector<Guid> adapters(distinct.begin(), distinct.end());
    const Fabric without = WithoutNodes(first_.fabric, adapters);
    const std::uint64_t writes = site_.opensm_tap().table_writes;
    const int sweeps = site_.opensm().sweeps();

    for (const Guid adapter : adapters) Must(site_.simulator().Clear(adapter));
    Say("   {} is down in epoch {}.", targets_.rebooted->name, Raw(site_.Settle(without).epoch));
    // Stock engines rewrite the tables in the sweep that finds the host gone.
    Must(site_.opensm().WaitForSweeps(sweeps + 1));
    const Jobs::Tally down = jobs_->Take(first_, without);
    for (const Guid adapter : adapters) Must(site_.simulator().ReLink(adapter));
    const Map back = site_.Settle(first_.fabric);
    const Jobs::Tally up = jobs_->Take(first_, without);
    Say("   It is Active again in epoch {}.", Raw(back.epoch));

    const std::uint64_t lost_unharmed = down.lost_unharmed + up.lost_unharmed;
    PromiseNone("table blocks written", site_.opensm_tap().table_writes - writes);
    Show("probes sent", down.sent + up.sent);
    Show("probes lost to that host", down.lost + up.lost - lost_unharmed);
    PromiseNone("probes lost between other hosts", lost_unharmed);
    PromiseNone("probes lost once it is back", jobs_->Take().lost);
  }

  // Shows the epochs since `before`, and returns how many working routes their records count as
  // moved.
  std::uint64_t ShowHistory(Epoch before) {
    std::uint64_t excess = 0;
    int count = 0;
    for (const EpochRecord& record : site_.History()) {
      if (record.epoch <= before) continue;
      excess += record.routes.excess;
      ++count;
    }
    Mapctl({"history", "--count", std::to_string(count)});
    return excess;
  }

  std::optional<Map> CutLink() {
    Step("Cut a link that carries the probes");
    if (!targets_.cable) {
      Say("   Left out: the probes cross no link between switches that the fabric can spare.");
      return std::nullopt;
    }
    const PortId cable = *targets_.cable;
    Say("   {} - {}", DisplayName(first_.fabric, cable),
        DisplayName(first_.fabric, *first_.fabric.Find(cable)->peer));
    const Map before = site_.ActiveMap();
    const Fabric faulty = WithoutLinks(before.fabric, std::array{cable});
    Must(site_.simulator().Unlink(cable));
    Map repaired = site_.Settle(faulty);
    const Jobs::Tally tally = jobs_->Take(before, faulty);

    const std::uint64_t forced = ShowHistory(before.epoch);
    const Disturbance routes = Between(before, repaired);
    Show("routes between hosts that it broke", routes.broken);
    Promise("routes moved", routes.moved, routes.moved - routes.excess == routes.broken);
    Promise("of those, working ones moved to avoid a deadlock", routes.excess,
            routes.excess <= (is_fat_tree_ ? 0 : forced));
    Show("probes sent", tally.sent);
    Show("probes lost on broken routes", tally.lost - tally.lost_unharmed);
    PromiseNone("probes lost on unharmed routes", tally.lost_unharmed);
    CheckSafety(repaired);
    PromiseNone("probes lost after the repair", jobs_->Take().lost);
    return repaired;
  }

  void RestoreLink(const Map& repaired) {
    Step(fmt::format("Restore the link: routes go home after a hold-down of {}", kHoldDown));
    Must(site_.simulator().ReLink(*targets_.cable));
    const Map healed = site_.Settle(first_.fabric);
    const Jobs::Tally tally = jobs_->Take();

    ShowHistory(repaired.epoch);
    Show("routes between hosts that moved", Between(repaired, healed).moved);
    PromiseNone("routes that are not as they were at first", Between(first_, healed).moved);
    Show("probes sent", tally.sent);
    PromiseNone("probes lost", tally.lost);
    CheckSafety(healed);
  }

  test::Site site_;
  const bool is_fat_tree_;
  Map first_;
  DemoTargets targets_;  // Points into `first_`.
  std::optional<Jobs> jobs_;
  int step_ = 0;
  int broken_ = 0;
};

}  // namespace

bool RunScenario(std::string_view name, const Fabric& fabric, bool is_fat_tree) {
  const std::optional<Guid> head = PickHead(fabric);
  if (!head) {
    throw std::invalid_argument(fmt::format(
        "{}: no host has its port 1 on a switch, so OpenSM and mapperd have nowhere to run", name));
  }
  Say("Simulating {} in ibsim: {}.", name, Text(Count(fabric)));
  Fabric part = ReachableFrom(fabric, fabric.Find(*head)->port(PortNum{1}).guid);
  if (Count(part) != Count(fabric)) {
    Say("It is not all one subnet. Taking the largest: {}.", Text(Count(part)));
  }
  return Scenario(std::move(part), *head, is_fat_tree).Give();
}

}  // namespace mapperd::demo
