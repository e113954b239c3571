#include "core/commit/map_problems.h"

#include "core/fabric/labels.h"
#include "core/handover/lane_survey.h"
#include "fmt/core.h"

namespace mapperd {

namespace {

Problem WorstFault(const Fabric& fabric, const Report& report) {
  using enum ProblemKind;
  // The switches at which the verifier's examples of lost or unknown routes end.
  const auto last_switches = [&](bool is_unknown) {
    std::set<Guid> switches;
    for (const Failure& failure : report.hosts.examples) {
      if ((failure.ending == Ending::kUnknown) == is_unknown) switches.insert(failure.at.node);
    }
    return SubjectsOf(fabric, switches);
  };
  if (report.looping_destinations > 0) {
    return {kForwardingLoop, "there is a forwarding loop " + Describe(fabric, report.loops[0]),
            SubjectsOf(fabric, report.loops[0].cycle)};
  }
  if (report.hosts.unreachable > 0) {
    return {kUnreachable,
            fmt::format("{} pairs of hosts cannot reach each other", report.hosts.unreachable),
            last_switches(false)};
  }
  if (!report.host_credit_loop.empty()) {
    return {kCreditLoop,
            "host routes form a credit loop: " + Describe(fabric, report.host_credit_loop),
            SubjectsOf(fabric, report.host_credit_loop)};
  }
  if (report.hosts.unknown > 0) {
    return {kUnknownRoutes,
            fmt::format("the routes of {} pairs of hosts could not be read", report.hosts.unknown),
            last_switches(true)};
  }
  return {kBrokenSwitchRoutes, "routes to switches are missing or form a credit loop"};
}

std::vector<Problem> ProblemsOfMulticast(const Fabric& fabric, const Report& report) {
  if (!report.multicast || report.multicast->credit_loop.empty()) return {};
  const Cycle& loop = report.multicast->credit_loop;
  return {{ProblemKind::kCreditLoop,
           fmt::format("no safe multicast tree was found, so multicast forms a credit loop with "
                       "the routes: {}. `mapctl rebalance --force` replaces the routes",
                       Describe(fabric, loop)),
           SubjectsOf(fabric, loop)}};
}

}  // namespace

std::vector<Problem> ProblemsOfRoutes(const Map& map, const Report& on_one_lane) {
  const Report report = WithLanes(on_one_lane, map);
  const bool inherited = map.mode == Mode::kRoute && map.routing.fit == Routing::Fit::kInherited;
  // OpenSM's own engines omit or loop the routes between switches, which no job uses.
  if (inherited ? report.Safe() : report.SafeForHosts()) {
    return ProblemsOfMulticast(map.fabric, report);
  }
  Problem problem = WorstFault(map.fabric, report);
  problem.message =
      inherited ? fmt::format(
                      "in the routes taken over from another engine, {}. They are kept "
                      "and repaired; `mapctl rebalance --force` replaces them",
                      problem.message)
                : fmt::format("in the switches' tables, {}. See `mapctl verify`", problem.message);
  return {std::move(problem)};
}

std::vector<Problem> ProblemsOfUnhealthyLinks(const Map& map) {
  if (map.unhealthy_links.empty()) return {};
  std::vector<std::string> names;
  names.reserve(map.unhealthy_links.size());
  for (const PortId& link : map.unhealthy_links) names.push_back(DisplayName(map.fabric, link));
  return {{ProblemKind::kUnhealthyLink,
           fmt::format("OpenSM marks the link at {} unhealthy, after repeated errors. Routes avoid "
                       "such a link unless it is their last path: check the cable",
                       ListSome(names)),
           SubjectsOf(map.fabric, map.unhealthy_links)}};
}

std::vector<Problem> ProblemsOfStrandedRoutes(std::uint64_t stranded) {
  if (stranded == 0) return {};
  return {{ProblemKind::kRoutesNotHome,
           fmt::format("{} routes between hosts cannot go home without dropping packets on the "
                       "way. `mapctl thaw --force` sends them home, with a short pause",
                       stranded)}};
}

std::vector<Problem> MissingMasterDetector::Problems(const Fabric& fabric, Instant now) {
  using State = SubnetManager::State;
  constexpr std::chrono::minutes kMaxDiscovery{2};
  const std::span<const SubnetManager> all = fabric.managers();
  const auto discovering = std::ranges::find(all, State::kDiscovering, &SubnetManager::state);
  const bool has_master = fabric.FindMaster() != nullptr;
  if (has_master || discovering == all.end()) discovering_since_.reset();
  if (has_master) return {};

  Problem problem(
      ProblemKind::kNoMaster,
      all.empty() ? "the fabric has no subnet manager, so no new link becomes Active: start OpenSM"
                  : "no subnet manager is master, so no new link becomes Active: wait for a "
                    "standby to take over, or restart the master");
  for (const SubnetManager& manager : all) {
    const EndPort* end = fabric.FindEndPort(manager.port);
    if (end) problem.subjects.push_back(SubjectOf(fabric, end->id.node));
  }
  if (discovering != all.end()) {
    discovering_since_ = discovering_since_.value_or(now);
    if (now - *discovering_since_ < kMaxDiscovery) return {};
    const EndPort* end = fabric.FindEndPort(discovering->port);
    problem.message = fmt::format(
        "the subnet manager on {} has been discovering for over {} minutes and none is master, so "
        "no new link becomes Active: see its log for a node that does not answer or a link that "
        "keeps changing",
        end ? DisplayName(fabric, end->id) : ToString(discovering->port), kMaxDiscovery.count());
  }
  return {std::move(problem)};
}

}  // namespace mapperd
