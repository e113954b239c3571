#include "core/commit/map_problems.h"

#include "core/util/listing.h"
#include "fmt/core.h"

namespace mapperd {

std::vector<std::string> ManagerWatch::Problems(const Fabric& fabric, Instant now) {
  using State = SubnetManager::State;
  constexpr std::chrono::minutes kLongestDiscovery{2};
  const std::span<const SubnetManager> all = fabric.managers();
  const auto discovering = std::ranges::find(all, State::kDiscovering, &SubnetManager::state);
  const bool has_master = std::ranges::count(all, State::kMaster, &SubnetManager::state) > 0;
  if (has_master || discovering == all.end()) discovering_since_.reset();
  if (has_master) return {};
  if (discovering != all.end()) {
    discovering_since_ = discovering_since_.value_or(now);
    if (now - *discovering_since_ < kLongestDiscovery) return {};
    const EndPort* end = fabric.FindEndPort(discovering->port);
    return {fmt::format(
        "the subnet manager on {} has been discovering for over {} minutes and none is master, so "
        "no new link becomes Active: see its log for a node that does not answer or a link that "
        "keeps changing",
        end ? DisplayName(fabric, end->id) : ToString(discovering->port),
        kLongestDiscovery.count())};
  }
  if (fabric.managers().empty()) {
    return {"the fabric has no subnet manager, so no new link becomes Active: start OpenSM"};
  }
  return {
      "no subnet manager is master, so no new link becomes Active: wait for a standby to take "
      "over, or restart the master"};
}

std::string NoteOfAdaptive(const Fabric& fabric, std::span<const Guid> switches) {
  return fmt::format(
      "routes are approximate: adaptive routing may be on in {}, where packets can leave by other "
      "ports than the tables give",
      ListSome(fabric, switches));
}

std::string ProblemOfAdaptive(const Fabric& fabric, std::span<const Guid> switches) {
  return fmt::format(
      "mapperd has not taken over the routes, and only observes: adaptive routing may be on in {}. "
      "Its fixed routes would replace that or mix with it, unverified. Turn it off in the subnet "
      "manager, or set take_over_adaptive = true, or set mode = \"observe\" and keep mapperd out "
      "of opensm.conf. Until then an OpenSM that has the plug-in repairs no fault",
      ListSome(fabric, switches));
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
