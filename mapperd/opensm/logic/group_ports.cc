#include "mapperd/opensm/logic/group_ports.h"

#include <algorithm>
#include <map>

namespace mapperd::opensm {
namespace {

std::optional<Row> RowInTrees(const MulticastTrees& trees, Guid node) {
  const auto found = std::ranges::lower_bound(trees.switches, node);
  if (found == trees.switches.end() || *found != node) return std::nullopt;
  return static_cast<Row>(found - trees.switches.begin());
}

std::pair<PortId, PortId> EndsOf(const MulticastTrees& trees, const MulticastTree& tree, Row row) {
  return {{trees.switches[row], tree[row].port},
          {trees.switches[tree[row].parent], tree[row].parent_port}};
}

// A switch on the way from a member to the root.
struct GroupSwitch {
  bool has_member = false;
  bool uses_uplink = false;
  int children = 0;
  Row last_child = 0;
};

}  // namespace

std::vector<PortId> PortsOfGroup(const MulticastTrees& trees, Lid mlid,
                                 std::span<const PortId> members,
                                 absl::FunctionRef<bool(PortId, PortId)> are_cabled) {
  if (members.size() < 2) return {};
  const MulticastTree& tree = trees.OfGroup(mlid);
  std::map<Row, GroupSwitch> switches;
  std::vector<Row> roots;
  for (const PortId& member : members) {
    const std::optional<Row> start = RowInTrees(trees, member.node);
    if (!start) continue;
    bool is_new = !switches.contains(*start);
    switches[*start].has_member = true;
    for (Row row = *start; is_new; row = tree[row].parent) {
      if (!tree[row].exists() || !std::apply(are_cabled, EndsOf(trees, tree, row))) {
        roots.push_back(row);
        break;
      }
      switches[row].uses_uplink = true;
      is_new = !switches.contains(tree[row].parent);
      GroupSwitch& parent = switches[tree[row].parent];
      ++parent.children;
      parent.last_child = row;
    }
  }
  // Packets need go no nearer to a root than the switch at which all the members' paths meet.
  for (Row row : roots) {
    while (!switches[row].has_member && switches[row].children == 1) {
      row = switches[row].last_child;
      switches[row].uses_uplink = false;
    }
  }
  std::vector<PortId> ports(members.begin(), members.end());
  for (const auto& [row, state] : switches) {
    if (!state.uses_uplink) continue;
    const auto [own, parents] = EndsOf(trees, tree, row);
    ports.insert(ports.end(), {own, parents});
  }
  std::ranges::sort(ports);
  return ports;
}

MulticastTrees CommonUplinks(MulticastTrees trees, const MulticastTrees& next,
                             std::span<const PortId> down) {
  for (Row row = 0; row < trees.switches.size(); ++row) {
    const std::optional<Row> next_row = RowInTrees(next, trees.switches[row]);
    for (std::size_t i = 0; i < kMulticastTrees; ++i) {
      MulticastTree& tree = trees.trees[i];
      if (!tree[row].exists()) continue;
      const std::pair ends = EndsOf(trees, tree, row);
      if (next_row && ends == EndsOf(next, next.trees[i], *next_row)) continue;
      if (!std::ranges::binary_search(down, ends.first)) tree[row] = {};
    }
  }
  return trees;
}

MulticastTrees WithoutUplinksAt(MulticastTrees trees, const std::set<Guid>& switches) {
  const auto is_listed = [&](Row row) { return switches.contains(trees.switches[row]); };
  for (MulticastTree& tree : trees.trees) {
    for (Row row = 0; row < tree.size(); ++row) {
      if (is_listed(row) || is_listed(tree[row].parent)) tree[row] = {};
    }
  }
  return trees;
}

PortsByTree PortsOfTrees(const MulticastTrees& trees) {
  PortsByTree ports;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    for (Row row = 0; row < trees.switches.size(); ++row) {
      if (!trees.trees[i][row].exists()) continue;
      const auto [own, parents] = EndsOf(trees, trees.trees[i], row);
      ports[i].insert(ports[i].end(), {own, parents});
    }
    std::ranges::sort(ports[i]);
  }
  return ports;
}

}  // namespace mapperd::opensm
