#include "mapperd/coordinator/findings.h"

#include "fmt/core.h"

namespace mapperd {

std::vector<std::string> ProblemsOfManagers(const Fabric& fabric) {
  using State = SubnetManager::State;
  const auto is_at_work = [](const SubnetManager& manager) {
    return manager.state == State::kMaster || manager.state == State::kDiscovering;
  };
  if (std::ranges::any_of(fabric.managers(), is_at_work)) return {};
  if (fabric.managers().empty()) {
    return {"the fabric has no subnet manager, so no new link becomes Active: start OpenSM"};
  }
  return {
      "no subnet manager is master, so no new link becomes Active: wait for a standby to take "
      "over, or restart the master"};
}

std::vector<std::string> ProblemsOfRoutes(const Map& map, const Report& report) {
  const bool inherited = map.mode == Mode::kRoute && map.routing.fit == Routing::Fit::kInherited;
  // Stock engines leave out or loop the routes between switches, which no job uses.
  if (inherited ? report.Safe() : report.SafeForHosts()) return {};
  std::string fault = "routes to switches are missing or form a credit loop";
  if (report.looping_destinations > 0) {
    fault = "there is a forwarding loop " + Describe(map.fabric, report.loops[0]);
  } else if (report.hosts.unreachable > 0) {
    fault = fmt::format("{} pairs of hosts cannot reach each other", report.hosts.unreachable);
  } else if (!report.host_credit_loop.empty()) {
    fault = "host routes form a credit loop: " + Describe(map.fabric, report.host_credit_loop);
  } else if (report.hosts.unknown > 0) {
    fault = fmt::format("the routes of {} pairs of hosts could not be read", report.hosts.unknown);
  }
  return {inherited ? fmt::format("in the routes taken over from another engine, {}. They are kept "
                                  "and repaired; `mapctl rebalance --force` replaces them",
                                  fault)
                    : fmt::format("in the switches' tables, {}. See `mapctl verify`", fault)};
}

}  // namespace mapperd
