#include "core/fabric/cabling.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "core/fabric/hosts.h"
#include "core/fabric/labels.h"

namespace mapperd {
namespace {

// A switch's given name or an adapter's host name, normalized for comparison. Empty if it has none.
std::string ComparableName(const Node& node) {
  if (node.IsSwitch()) return absl::AsciiStrToLower(GivenName(node));
  const NameClaim claim = ClaimOf(node);
  if (claim.source == NameSource::kGuid) return "";
  return absl::AsciiStrToLower(claim.host.substr(0, claim.host.find('.')));
}

// ComparableName(), followed by an adapter's device or a switch's whole description. The
// description tells the modules of a director switch apart, and may be a name of several words.
std::string FullNameOf(const Node& node) {
  const std::string name = ComparableName(node);
  if (node.IsSwitch()) return node.description.empty() ? name : name + ' ' + node.description;
  return name.empty() ? "" : name + ' ' + ClaimOf(node).device;
}

// Whether the device names conflict. "mlx5_0" is not "mlx5_1", but may well be "HCA-1".
bool HaveDifferentDevices(const Node& a, const Node& b) {
  const auto family = [](const std::string& device) {
    return device.substr(0, device.find_last_not_of("0123456789") + 1);
  };
  const std::string one = ClaimOf(a).device;
  const std::string other = ClaimOf(b).device;
  return one != other && family(one) == family(other);
}

bool HaveDifferentNames(const Node& a, const Node& b) {
  const std::string one = ComparableName(a);
  const std::string other = ComparableName(b);
  return !one.empty() && !other.empty() && one != other;
}

// Whether both adapters name the same host, ignoring letter case and the domain.
bool NameSameHost(const Node& a, const Node& b) {
  return !a.IsSwitch() && !b.IsSwitch() && !ComparableName(a).empty() &&
         ComparableName(a) == ComparableName(b);
}

// Whether the nodes share a node GUID or a port GUID.
bool AreSameDevice(const Node& a, const Node& b) {
  return a.guid == b.guid || std::ranges::any_of(a.ports, [&](const Port& port) {
           return port.guid != Guid{} && std::ranges::count(b.ports, port.guid, &Port::guid) > 0;
         });
}

using NodePairs = absl::flat_hash_map<Guid, Guid>;

std::optional<Guid> LookUp(const NodePairs& pairs, Guid node) {
  const auto pair = pairs.find(node);
  return pair == pairs.end() ? std::nullopt : std::optional(pair->second);
}

std::optional<PortId> LookUp(const NodePairs& pairs, PortId port) {
  const std::optional<Guid> node = LookUp(pairs, port.node);
  return node ? std::optional(PortId{*node, port.port}) : std::nullopt;
}

// Matches the nodes of a fabric with those of its cabling plan, even where GUIDs differ.
//
// Pairs nodes of the same kind, one to one, by the first of these rules that applies:
//   1. They have the same node GUID, or the same port GUID (`ibnetdiscover -p` gives no other).
//      The exception is an adapter whose planned name and switch port both belong to another
//      adapter now. It is paired with that other adapter.
//   2. They have the same name, and each fabric has that name only once.
//   3. They are in the same place: most of their cables to paired nodes end in the same ports.
//      Adapters must not name different hosts or devices. Switches with different names need at
//      least two such cables.
//   4. Each is the last unpaired adapter of one host, and they do not name different devices.
// A node that `found` only remembers is never paired.
class NodeMatching {
 public:
  NodeMatching(const Fabric& plan, const Fabric& found) : plan_(plan), found_(found) {
    for (const EndPort& end : plan_.end_ports()) {
      if (end.role == EndPort::Role::kHost && end.row) ByNameInPlace(end);
    }
    for (const Node& node : plan_.nodes()) {
      if (const Node* same = found_.Find(node.guid)) Pair(node, *same);
    }
    for (const EndPort& end : plan_.end_ports()) {
      const EndPort* same = found_.FindEndPort(end.guid);
      if (same) Pair(*plan_.Find(end.id.node), *found_.Find(same->id.node));
    }
    ByName(FullNameOf, Among::kAll);
    ByName(ComparableName, Among::kAll);
    for (std::size_t before = 0; before < to_found_.size();) {
      before = to_found_.size();
      ByPlace();
    }
    ByName([](const Node& node) { return node.IsSwitch() ? "" : ComparableName(node); },
           Among::kUnpaired);
  }

  // The node that is paired with the argument, if any.
  std::optional<Guid> Found(Guid planned) const { return LookUp(to_found_, planned); }
  std::optional<Guid> Planned(Guid found) const { return LookUp(to_planned_, found); }
  // The port with the same number on the paired node, which may not have such a port.
  std::optional<PortId> Found(PortId planned) const { return LookUp(to_found_, planned); }
  std::optional<PortId> Planned(PortId found) const { return LookUp(to_planned_, found); }

 private:
  enum class Among { kAll, kUnpaired };

  void Pair(const Node& planned, const Node& node) {
    if (planned.kind != node.kind || node.absent_since) return;
    if (Found(planned.guid) || Planned(node.guid)) return;
    to_found_[planned.guid] = node.guid;
    to_planned_[node.guid] = planned.guid;
  }

  // Pairs a planned adapter with another that has its name and switch port. This comes before the
  // GUIDs, because an adapter that moves to another host takes that host's name and cable.
  void ByNameInPlace(const EndPort& end) {
    const Node& planned = *plan_.Find(end.id.node);
    const Port* there = found_.Find(*planned.port(end.id.port).peer);
    if (!there || !there->LinkIsUp() || there->peer->node == planned.guid) return;
    const Node& node = *found_.Find(there->peer->node);
    const Node* same = found_.Find(planned.guid);
    const std::string name = FullNameOf(planned);
    const Node* before = plan_.Find(node.guid);
    if (!name.empty() && FullNameOf(node) == name && (!same || FullNameOf(*same) != name) &&
        (!before || FullNameOf(*before) != name)) {
      Pair(planned, node);
    }
  }

  void ByName(std::string (*name_of)(const Node&), Among among) {
    // A name that several nodes share maps to null.
    const auto index = [&](const Fabric& fabric, const NodePairs& paired) {
      std::map<std::pair<NodeKind, std::string>, const Node*> nodes;
      for (const Node& node : fabric.nodes()) {
        if (node.absent_since || (among == Among::kUnpaired && paired.contains(node.guid)))
          continue;
        const auto [entry, is_new] = nodes.try_emplace({node.kind, name_of(node)}, &node);
        if (!is_new || entry->first.second.empty()) entry->second = nullptr;
      }
      return nodes;
    };
    auto found = index(found_, to_planned_);
    for (const auto& [name, planned] : index(plan_, to_found_)) {
      const Node* node = found[name];
      if (planned && node && !HaveDifferentDevices(*planned, *node)) Pair(*planned, *node);
    }
  }

  // Collects all the likely pairs before making any, so that the order of the GUIDs has no effect.
  void ByPlace() {
    std::vector<std::pair<const Node*, const Node*>> likely;
    for (const Node& planned : plan_.nodes()) {
      if (planned.absent_since || Found(planned.guid)) continue;
      std::map<Guid, int> votes;
      for (const Port& port : planned.ports) {
        const auto far = port.LinkIsUp() ? Found(*port.peer) : std::nullopt;
        const Port* there = far ? found_.Find(*far) : nullptr;
        if (there && there->LinkIsUp()) ++votes[there->peer->node];
      }
      for (const auto& [guid, cables] : votes) {
        const Node& node = *found_.Find(guid);
        if (IsInSamePlace(planned, node, cables)) likely.emplace_back(&planned, &node);
      }
    }
    for (const auto& [planned, node] : likely) Pair(*planned, *node);
  }

  bool IsInSamePlace(const Node& planned, const Node& node, int cables) const {
    const auto to_paired = [](const Node& from, const NodePairs& paired) {
      return std::ranges::count_if(from.ports, [&](const Port& port) {
        return port.LinkIsUp() && paired.contains(port.peer->node);
      });
    };
    if (2 * cables <= std::max(to_paired(planned, to_found_), to_paired(node, to_planned_)))
      return false;
    // A new managed switch has a factory name until someone renames it.
    if (planned.IsSwitch()) return cables > 1 || !HaveDifferentNames(planned, node);
    return !HaveDifferentNames(planned, node) && !HaveDifferentDevices(planned, node);
  }

  const Fabric& plan_;
  const Fabric& found_;
  NodePairs to_found_;
  NodePairs to_planned_;
};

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
