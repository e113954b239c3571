#include "mapperd/opensm/protocol/multicast_codec.h"

#include <algorithm>
#include <functional>

#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

// Whether the uplinks from every switch lead to a root.
bool IsForest(const MulticastTree& tree) {
  std::vector<Row> first_walk(tree.size());  // One more than the row whose walk came here first.
  for (Row start = 0; start < tree.size(); ++start) {
    Row row = start;
    while (first_walk[row] == 0 && tree[row].exists()) {
      first_walk[row] = start + 1;
      row = tree[row].parent;
      if (row >= tree.size() || first_walk[row] == start + 1) return false;
    }
  }
  return true;
}

}  // namespace

void Pack(const MulticastPlan& plan, MulticastUpdate& message) {
  for (const Guid node : plan.trees->switches) message.add_switches(Raw(node));
  for (const MulticastTree& tree : plan.trees->trees) {
    for (const Uplink& uplink : tree) {
      message.add_uplinks(uplink.parent << 16 | Raw(uplink.port) << 8 | Raw(uplink.parent_port));
    }
  }
  for (const PortId& end : plan.down) {
    message.add_down_switches(Raw(end.node));
    message.mutable_down_ports()->push_back(static_cast<char>(end.port));
  }
  message.set_pauses(plan.pauses);
}

std::optional<MulticastPlan> Unpack(const MulticastUpdate& message) {
  MulticastTrees trees;
  for (const std::uint64_t node : message.switches()) trees.switches.push_back(Guid{node});
  const int rows = message.switches_size();
  const int uplinks = message.uplinks_size();
  if (std::ranges::adjacent_find(trees.switches, std::greater_equal<>()) != trees.switches.end() ||
      (rows > 0 && (uplinks == 0 || uplinks % rows != 0)) ||
      std::cmp_not_equal(message.down_ports().size(), message.down_switches_size())) {
    return std::nullopt;
  }
  int next = 0;
  for (MulticastTree& tree : trees.trees) {
    tree.resize(rows);
    for (Uplink& uplink : tree) {
      const std::uint32_t packed = message.uplinks(next++ % uplinks);
      uplink = {packed >> 16, static_cast<PortNum>(packed >> 8 & 0xff),
                static_cast<PortNum>(packed & 0xff)};
    }
    if (!IsForest(tree)) return std::nullopt;
  }
  MulticastPlan plan{.trees = std::make_shared<const MulticastTrees>(std::move(trees)),
                     .pauses = message.pauses()};
  for (int i = 0; i < message.down_switches_size(); ++i) {
    plan.down.push_back(
        {Guid{message.down_switches(i)}, static_cast<PortNum>(message.down_ports()[i])});
  }
  std::ranges::sort(plan.down);
  return plan;
}

}  // namespace mapperd::opensm
