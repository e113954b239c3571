#include "core/commit/route_improver.h"

#include "core/commit/commit_machine.h"
#include "core/commit/decide.h"
#include "core/fabric/changes.h"
#include "core/routing/homes.h"
#include "core/routing/replacement.h"

namespace mapperd::commit {
namespace {

constexpr std::chrono::minutes kNewSwitchPeriod{5};  // Longer than a rack takes to power on.

ChangeProposed ProposalOf(const Map& map, Routing routing, std::string cause) {
  const auto next = std::make_shared<Map>(map);
  next->routing = std::move(routing);
  return {next, {.cause = std::move(cause)}};
}

// The cables of a switch that replaces another are not new.
std::vector<FabricChange> ChangesButReplacements(const Fabric& before, const Fabric& after) {
  const Replacements replaced = FindReplacedSwitches(before, after);
  return replaced.empty() ? Changes(before, after)
                          : Changes(WithReplacements(before, replaced), after);
}

bool HasHosts(const Fabric& fabric, Guid node) {
  const std::optional<Row> row = fabric.RowOf(node);
  return std::ranges::any_of(fabric.end_ports(), [&](const EndPort& end) {
    return end.row == row && end.role == EndPort::Role::kHost;
  });
}

}  // namespace

void RouteImprover::Restart(MapPtr base) {
  noted_ = std::move(base);
  advice_ = Advice::kIfWorthIt;
}

void RouteImprover::StartFrom(MapPtr draft, Advice advice) {
  noted_ = std::move(draft);
  advice_ = advice;
  new_until_.clear();
  waiting_ = {};
}

void RouteImprover::NoteNewCables(const MapPtr& draft, Instant now) {
  const MapPtr noted = std::exchange(noted_, draft);
  const Fabric& after = draft->fabric;
  if (noted == draft || noted->fabric == after) return;
  std::erase_if(new_until_, [&](const auto& entry) { return entry.second < now; });
  std::vector<Guid> arrived;
  std::set<Guid> new_leaves;  // Their first routes have been spread over the cables they came with.
  for (const FabricChange& change : ChangesButReplacements(noted->fabric, after)) {
    using enum FabricChange::Kind;
    if (!after.RowOf(change.port.node) && !change.peer) continue;
    if (change.kind == kNodeArrived) {
      arrived.push_back(change.port.node);
      if (HasHosts(after, change.port.node)) new_leaves.insert(change.port.node);
    }
    // A sweep may take longer than the hold-down, and routes are spread only over Active links.
    const bool is_ready = change.kind == kLinkActive && waiting_.cables.contains(change.port);
    if (change.kind != kLinkNew && !is_ready) continue;
    advice_ = std::max(advice_, Advice::kIfWorthIt);
    if (!after.RowOf(change.port.node) || !after.RowOf(change.peer->node)) continue;
    for (const Guid end : {change.port.node, change.peer->node}) {
      if (new_until_.contains(end)) waiting_.switches.insert(end);
    }
    spread_at_ = now + hold_down_;
    if (new_leaves.contains(change.port.node) || new_leaves.contains(change.peer->node)) continue;
    waiting_.cables.insert(change.port);
  }
  for (const Guid node : arrived) new_until_[node] = now + kNewSwitchPeriod;
}

std::optional<ChangeProposed> RouteImprover::Improve(const Map& map, Instant now) {
  improve_at_ = tree::kNoTime;
  if (now >= spread_at_) spread_at_ = tree::kNoTime;
  proposed_ = {};
  stranded_ = 0;
  if (map.policy.frozen) return std::nullopt;

  if (std::optional<HomeStep> step = StepHome(map)) {
    return ProposalOf(map, std::move(step->routing), CauseOf(*step));
  }
  if (std::optional<Routing> spread =
          spread_at_ == tree::kNoTime ? UseNewCables(map) : std::nullopt) {
    return ProposalOf(map, *std::move(spread), "new cables took their share of the routes");
  }
  stranded_ = CountStrandedRoutes(map);
  return std::nullopt;
}

// A cable waits for as long as it is down, in hold-down, drained or unhealthy.
std::optional<Routing> RouteImprover::UseNewCables(const Map& map) {
  proposed_.switches.swap(waiting_.switches);
  // All the routes that cross the cables of such a leaf are computed again anyway.
  const auto is_new_leaf = [&](Guid node) {
    return proposed_.switches.contains(node) && HasHosts(map.fabric, node);
  };
  std::erase_if(waiting_.cables, [&](const PortId& cable) {
    const Port* port = map.fabric.Find(cable);
    if (!port || !port->peer) return true;
    const bool is_good = LinkStateAt(map.fabric, *port) == PortState::kActive &&
                         !IsHeld(map, cable) && !IsDrained(map, cable) &&
                         !map.unhealthy_links.contains(cable);
    if (is_good && !is_new_leaf(cable.node) && !is_new_leaf(port->peer->node)) {
      proposed_.cables.insert(cable);
    }
    return is_good;
  });
  return RerouteOnto(map, proposed_.switches, proposed_.cables);
}

void RouteImprover::OnChangeEnded(const ChangeEnded& ended, Instant now) {
  using enum ChangeEnded::Result;
  if (ended.result == kCommitted || ended.result == kCommittedLate) return;
  waiting_.switches.merge(proposed_.switches);
  waiting_.cables.merge(proposed_.cables);
  improve_at_ = now + (ended.result == kInterrupted ? kQuietPeriod : kMaxRetryDelay);
}

RouteImprover::Advice RouteImprover::TakeAdvice() {
  return spread_at_ == tree::kNoTime ? std::exchange(advice_, Advice::kNone) : Advice::kNone;
}

}  // namespace mapperd::commit
