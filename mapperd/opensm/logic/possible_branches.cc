#include "mapperd/opensm/logic/possible_branches.h"

#include <algorithm>

#include "mapperd/opensm/logic/group_ports.h"

namespace mapperd::opensm {
namespace {

auto EndsAt(std::span<const PortId> ends, Guid node) {
  return std::ranges::equal_range(ends, node, {}, &PortId::node);
}

}  // namespace

void PossibleBranches::Add(Lid mlid, PortId port) {
  current_.insert({{port.node, MftBlockOf(mlid)}, Raw(mlid) % kMulticastTrees, port.port});
}

void PossibleBranches::SetTrees(const MulticastTrees& trees) {
  current_.merge(stale_);
  stale_.clear();
  if (current_.empty()) return;
  const PortsByTree ports = PortsOfTrees(trees);
  std::erase_if(current_, [&](const Branch& branch) {
    const PortId port{branch.block.node, branch.port};
    return !std::ranges::binary_search(ports[branch.tree], port) && stale_.insert(branch).second;
  });
}

void PossibleBranches::Confirm(MftBlock block) {
  unknown_.erase(block);
  auto branch = stale_.lower_bound({block});
  while (branch != stale_.end() && branch->block == block) branch = stale_.erase(branch);
}

void PossibleBranches::ForgetStale(Guid node) {
  std::erase_if(unknown_, [&](const MftBlock& block) { return block.node == node; });
  std::erase_if(stale_, [&](const Branch& branch) { return branch.block.node == node; });
}

std::set<MftBlock> PossibleBranches::StaleBlocks(std::span<const PortId> ends) const {
  std::set<MftBlock> blocks;
  for (const Branch& branch : stale_) {
    const PortId port{branch.block.node, branch.port};
    if (std::ranges::binary_search(ends, port)) blocks.insert(branch.block);
  }
  for (const MftBlock& block : unknown_) {
    if (!EndsAt(ends, block.node).empty()) blocks.insert(block);
  }
  return blocks;
}

PortsByTree PossibleBranches::With(const MulticastTrees& trees,
                                   std::span<const PortId> ends) const {
  PortsByTree ports = PortsOfTrees(trees);
  for (const Branch& branch : stale_)
    ports[branch.tree].push_back({branch.block.node, branch.port});
  for (const MftBlock& block : unknown_) {
    for (std::vector<PortId>& tree : ports) {
      std::ranges::copy(EndsAt(ends, block.node), std::back_inserter(tree));
    }
  }
  return ports;
}

}  // namespace mapperd::opensm
