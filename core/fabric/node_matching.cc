#include "core/fabric/node_matching.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "core/fabric/hosts.h"
#include "core/fabric/labels.h"

namespace mapperd {
namespace {

// A switch's given name or an adapter's host name, normalized for comparison. Empty if it has none.
std::string MatchingNameOf(const Node& node) {
  if (node.IsSwitch()) return absl::AsciiStrToLower(GivenName(node));
  const NameClaim claim = ClaimOf(node);
  if (claim.source == NameSource::kGuid) return "";
  return absl::AsciiStrToLower(claim.host.substr(0, claim.host.find('.')));
}

// NameOf(), followed by an adapter's device or a switch's whole description. The description tells
// the modules of a director switch apart, and may be a name of several words.
std::string FullNameOf(const Node& node) {
  const std::string name = MatchingNameOf(node);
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
  const std::string one = MatchingNameOf(a);
  const std::string other = MatchingNameOf(b);
  return !one.empty() && !other.empty() && one != other;
}

std::optional<Guid> LookUp(const absl::flat_hash_map<Guid, Guid>& pairs, Guid node) {
  const auto pair = pairs.find(node);
  return pair == pairs.end() ? std::nullopt : std::optional(pair->second);
}

std::optional<PortId> LookUp(const absl::flat_hash_map<Guid, Guid>& pairs, PortId port) {
  const std::optional<Guid> node = LookUp(pairs, port.node);
  return node ? std::optional(PortId{*node, port.port}) : std::nullopt;
}

}  // namespace

class NodeMatching::Search {
 public:
  Search(const Fabric& plan, const Fabric& found, NodeMatching& pairs)
      : plan_(plan), found_(found), matching_(pairs) {}

  void Run() {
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
    ByName(MatchingNameOf, Among::kAll);
    for (std::size_t before = 0; before < matching_.found_.size();) {
      before = matching_.found_.size();
      ByPlace();
    }
    ByName([](const Node& node) { return node.IsSwitch() ? "" : MatchingNameOf(node); },
           Among::kUnpaired);
  }

 private:
  enum class Among { kAll, kUnpaired };

  void Pair(const Node& planned, const Node& node) {
    if (planned.kind != node.kind || node.absent_since || matching_.Found(planned.guid) ||
        matching_.Planned(node.guid)) {
      return;
    }
    matching_.found_[planned.guid] = node.guid;
    matching_.planned_[node.guid] = planned.guid;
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
    const auto index = [&](const Fabric& fabric, const absl::flat_hash_map<Guid, Guid>& paired) {
      std::map<std::pair<NodeKind, std::string>, const Node*> nodes;
      for (const Node& node : fabric.nodes()) {
        if (node.absent_since || (among == Among::kUnpaired && paired.contains(node.guid)))
          continue;
        const auto [entry, is_new] = nodes.try_emplace({node.kind, name_of(node)}, &node);
        if (!is_new || entry->first.second.empty()) entry->second = nullptr;
      }
      return nodes;
    };
    auto found = index(found_, matching_.planned_);
    for (const auto& [name, planned] : index(plan_, matching_.found_)) {
      const Node* node = found[name];
      if (planned && node && !HaveDifferentDevices(*planned, *node)) Pair(*planned, *node);
    }
  }

  // Collects all the likely pairs before making any, so that the order of the GUIDs has no effect.
  void ByPlace() {
    std::vector<std::pair<const Node*, const Node*>> likely;
    for (const Node& planned : plan_.nodes()) {
      if (planned.absent_since || matching_.Found(planned.guid)) continue;
      std::map<Guid, int> votes;
      for (const Port& port : planned.ports) {
        const auto far = port.LinkIsUp() ? matching_.Found(*port.peer) : std::nullopt;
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
    const auto to_paired = [](const Node& from, const absl::flat_hash_map<Guid, Guid>& paired) {
      return std::ranges::count_if(from.ports, [&](const Port& port) {
        return port.LinkIsUp() && paired.contains(port.peer->node);
      });
    };
    if (2 * cables <=
        std::max(to_paired(planned, matching_.found_), to_paired(node, matching_.planned_)))
      return false;
    // A new managed switch has a factory name until someone renames it.
    if (planned.IsSwitch()) return cables > 1 || !HaveDifferentNames(planned, node);
    return !HaveDifferentNames(planned, node) && !HaveDifferentDevices(planned, node);
  }

  const Fabric& plan_;
  const Fabric& found_;
  NodeMatching& matching_;
};

NodeMatching::NodeMatching(const Fabric& plan, const Fabric& found) {
  Search(plan, found, *this).Run();
}

std::optional<Guid> NodeMatching::Found(Guid planned) const { return LookUp(found_, planned); }
std::optional<Guid> NodeMatching::Planned(Guid found) const { return LookUp(planned_, found); }
std::optional<PortId> NodeMatching::Found(PortId planned) const { return LookUp(found_, planned); }
std::optional<PortId> NodeMatching::Planned(PortId found) const { return LookUp(planned_, found); }

bool NameSameHost(const Node& a, const Node& b) {
  return !a.IsSwitch() && !b.IsSwitch() && !MatchingNameOf(a).empty() &&
         MatchingNameOf(a) == MatchingNameOf(b);
}

bool AreSameDevice(const Node& a, const Node& b) {
  return a.guid == b.guid || std::ranges::any_of(a.ports, [&](const Port& port) {
           return port.guid != Guid{} && std::ranges::count(b.ports, port.guid, &Port::guid) > 0;
         });
}

}  // namespace mapperd
