// Slurm's topology.conf, for topology/tree and topology/block. Pure.
// A switch's name in the file depends on that switch alone: "GIVEN_NAME-GUID", or "switch-GUID".
// Cables and switches that the map only remembers count, so a fault changes nothing.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/mapctl/export/placement.h"

namespace mapperd::mapctl {

// A line of the file: a switch or a block. It has hosts or switches, never both or neither.
struct SlurmGroup {
  std::string name;
  int level = 0;  // 0 with hosts, else one above its highest child.
  std::vector<std::string> hosts;
  std::vector<std::string> switches;
};

struct SlurmTree {
  std::vector<SlurmGroup> switches;  // By level, then by name.
  bool has_tiers = true;             // If not, the leaves hang directly from the root.
  int fabrics = 0;                   // The number of disconnected fabrics. Each has one root.
};

// Lists every switch that has a placed host beneath it. It adds the switches that Slurm needs:
// "NAME-hosts" for the hosts of a spine, "unplaced" for unknown hosts, and a root above several top
// switches.
SlurmTree TreeOf(const Fabric& fabric, const Placement& placement);

struct SlurmBlocks {
  std::vector<SlurmGroup> blocks;  // Near blocks are adjacent, since Slurm joins neighbours.
  std::vector<int> sizes;
  std::vector<std::string> moved_hosts;  // Hosts that were put in a neighbouring switch's block.
  int fabrics = 0;
};

// Makes a block for each switch with placed hosts. Returns InvalidArgument for `sizes` that Slurm
// would refuse.
//
// With no `sizes`, a few switches with very few hosts are merged into their neighbours' blocks. The
// first size is then that of the smallest remaining block. A second size is added if the blocks
// that it joins are always in one pod.
absl::StatusOr<SlurmBlocks> BlocksOf(const Fabric& fabric, const Placement& placement,
                                     std::span<const int> sizes = {});

std::string FormatTopology(const SlurmTree& tree);
std::string FormatTopology(const SlurmBlocks& blocks);

}  // namespace mapperd::mapctl
