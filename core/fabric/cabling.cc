#include "core/fabric/cabling.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "core/fabric/changes.h"
#include "core/fabric/node_matching.h"

namespace mapperd {
namespace {

using Cable = CablingDifferences::Cable;
using Move = CablingDifferences::Move;
// A set of cables, as a map from each end to the other end.
using Ends = std::map<PortId, PortId>;

// Maps each aggregation node to its switch.
absl::flat_hash_map<Guid, Guid> AggregationNodes(const Fabric& fabric) {
  absl::flat_hash_map<Guid, Guid> holders;
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role == EndPort::Role::kAggregation) holders[end.id.node] = fabric.switches()[*end.row];
  }
  return holders;
}

// The cables of `fabric` that are up, except those for which `is_shared` is true.
template <typename Predicate>
Ends CablesExcept(const Fabric& fabric, Predicate is_shared) {
  const auto inner = AggregationNodes(fabric);
  Ends ends;
  for (const Node& node : fabric.nodes()) {
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      const PortId near{node.guid, static_cast<PortNum>(number)};
      if (!port.LinkIsUp() || inner.contains(node.guid) || inner.contains(port.peer->node))
        continue;
      if (!is_shared(near, *port.peer)) ends[near] = *port.peer;
    }
  }
  return ends;
}

// The port at `near`, if its cable leads to `far`.
const Port* Joining(const Fabric& fabric, std::optional<PortId> near, std::optional<PortId> far) {
  const Port* port = near && far ? fabric.Find(*near) : nullptr;
  return port && port->peer == far ? port : nullptr;
}

// Lists each cable once, with any adapter's end first.
std::vector<Cable> Listed(const Ends& ends, const Fabric& fabric) {
  const auto rank = [&](PortId end) { return std::pair(fabric.Find(end.node)->IsSwitch(), end); };
  std::vector<Cable> cables;
  for (const auto& [near, far] : ends) {
    if (rank(near) < rank(far)) cables.emplace_back(near, far);
  }
  return cables;
}

class CablingComparison {
 public:
  CablingComparison(const Fabric& plan, const Fabric& found)
      : plan_(plan),
        found_(found),
        matching_(plan, found),
        missing_(CablesExcept(plan,
                              [&](PortId near, PortId far) {
                                const Port* port =
                                    Joining(found, matching_.Found(near), matching_.Found(far));
                                return port && port->LinkIsUp();
                              })),
        extra_(CablesExcept(found, [&](PortId near, PortId far) {
          return Joining(plan, matching_.Planned(near), matching_.Planned(far)) != nullptr;
        })) {}

  CablingDifferences Run() && {
    FindMoves();
    CablingDifferences differences{
        .missing = Listed(missing_, plan_), .extra = Listed(extra_, found_), .moved = WithSwaps()};
    const auto inner = AggregationNodes(plan_);
    for (const Node& planned : plan_.nodes()) {
      const std::optional<Guid> node = matching_.Found(planned.guid);
      if (node && !inner.contains(planned.guid) && !AreSameDevice(planned, *found_.Find(*node))) {
        differences.replaced.push_back({planned.guid, *node});
      }
    }
    differences.others = OtherChanges();
    return differences;
  }

 private:
  void FindMoves() {
    const std::vector<Cable> lost = Listed(missing_, plan_);
    // People move a host's cable at the switch, so assume that the host's end has stayed.
    for (const auto& [near, far] : lost) {
      if (!plan_.Find(near.node)->IsSwitch()) MoveFrom(near);
    }
    // If each cable in a chain was moved to the port of the next, start at the port that is now
    // free.
    for (const auto& [near, far] : lost) {
      if (!ExtraAt(far)) FollowFrom(near);
      if (!ExtraAt(near)) FollowFrom(far);
    }
    for (const auto& [near, far] : lost) {
      FollowFrom(near);
      FollowFrom(far);
    }
    for (const Cable& cable : Listed(missing_, plan_)) MoveBothEnds(cable);
  }

  // The extra cable in a planned port, with that port as its first end.
  std::optional<Cable> ExtraAt(PortId planned) const {
    const std::optional<PortId> port = matching_.Found(planned);
    const auto cable = port ? extra_.find(*port) : extra_.end();
    return cable == extra_.end() ? std::nullopt : std::optional<Cable>(*cable);
  }

  void Record(const Move& move) {
    for (const PortId end : {move.planned.first, move.planned.second}) missing_.erase(end);
    for (const PortId end : {move.found.first, move.found.second}) extra_.erase(end);
    moved_.push_back(move);
  }

  // Records a move if the planned port `stayed` has both a missing cable and an extra one.
  bool MoveFrom(PortId stayed) {
    const auto planned = missing_.find(stayed);
    const std::optional<Cable> cable = ExtraAt(stayed);
    if (planned == missing_.end() || !cable) return false;
    const Node& was = *plan_.Find(planned->second.node);
    const Node& is = *found_.Find(cable->second.node);
    // A new host in the port of a host that has gone counts as a new cable, not a moved one.
    const bool is_same_cable = !plan_.Find(stayed.node)->IsSwitch() ||
                               (was.IsSwitch() && is.IsSwitch()) || NameSameHost(was, is) ||
                               (matching_.Found(was.guid) && matching_.Planned(is.guid));
    if (is_same_cable) Record({.planned = *planned, .found = *cable});
    return is_same_cable;
  }

  // Like MoveFrom(), but continues with the cable that the moved cable has displaced.
  void FollowFrom(PortId stayed) {
    while (MoveFrom(stayed)) {
      const std::optional<PortId> taken = matching_.Planned(moved_.back().found.second);
      const auto displaced = taken ? missing_.find(*taken) : missing_.end();
      if (displaced == missing_.end()) return;
      stayed = displaced->second;
    }
  }

  // Records a move if an extra cable joins the same two nodes.
  void MoveBothEnds(const Cable& planned) {
    const std::optional<Guid> near = matching_.Found(planned.first.node);
    const std::optional<Guid> far = matching_.Found(planned.second.node);
    if (!near || !far) return;
    for (auto cable = extra_.lower_bound({*near});
         cable != extra_.end() && cable->first.node == *near; ++cable) {
      if (cable->second.node != *far) continue;
      Record({.planned = planned, .found = *cable, .both_ends = true});
      return;
    }
  }

  std::vector<Move> WithSwaps() const {
    std::map<PortId, Move> open;  // Keyed by the planned port that each cable has left.
    for (const Move& move : moved_) open[move.planned.second] = move;
    std::vector<Move> moves;
    while (!open.empty()) {
      Move& move = moves.emplace_back(open.extract(open.begin()).mapped());
      const std::optional<PortId> taken = matching_.Planned(move.found.second);
      const auto other = taken ? open.find(*taken) : open.end();
      if (other == open.end() || move.both_ends || other->second.both_ends ||
          matching_.Planned(other->second.found.second) != move.planned.second) {
        continue;
      }
      move.swapped_with = other->second.found.first;
      other->second.swapped_with = move.found.first;
      moves.push_back(open.extract(other).mapped());
    }
    return moves;
  }

  std::vector<FabricChange> OtherChanges() const {
    // Nodes that only seem to have come or gone, because a matched node has another GUID.
    absl::flat_hash_set<Guid> explained;
    for (const Node& planned : plan_.nodes()) {
      const std::optional<Guid> node = matching_.Found(planned.guid);
      if (node && *node != planned.guid) explained.insert({planned.guid, *node});
    }
    for (const Fabric* fabric : {&plan_, &found_}) {
      for (const auto& [inner, holder] : AggregationNodes(*fabric)) {
        if (explained.contains(holder)) explained.insert(inner);
      }
    }
    std::vector<FabricChange> changes = Changes(plan_, found_);
    std::erase_if(changes, [&](const FabricChange& change) {
      using enum FabricChange::Kind;
      return change.kind == kLinkDown || change.kind == kLinkMoved || change.kind == kLinkNew ||
             ((change.kind <= kNodeReturned || change.kind == kRenamed) &&
              explained.contains(change.port.node));
    });
    return changes;
  }

  const Fabric& plan_;
  const Fabric& found_;
  const NodeMatching matching_;
  Ends missing_;
  Ends extra_;
  std::vector<Move> moved_;
};

}  // namespace

CablingDifferences CompareCabling(const Fabric& plan, const Fabric& found) {
  return CablingComparison(plan, found).Run();
}

}  // namespace mapperd
