#include "tools/mapctl/export/slurm.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/fabric/hosts.h"
#include "core/fabric/labels.h"
#include "core/formats/host_list.h"
#include "core/routing/fat_tree.h"
#include "core/routing/locality.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::mapctl {
namespace {

using routing::Channel;
using routing::Graph;

// With the GUID and "-hosts", a name stays within Slurm's 64 bytes.
constexpr std::size_t kMaxNameBytes = 40;
constexpr int kMaxBlocksJoined = 1 << 15;

// The name has no dots, since those separate the switches in SLURM_TOPOLOGY_ADDR. Invented names
// such as "root" never end in a GUID, so they cannot clash with a real switch's.
std::string SwitchName(const Node& node) {
  std::string name = GivenName(node).substr(0, kMaxNameBytes);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  name.erase(0, name.find_first_not_of("-_"));
  return fmt::format("{}-{:016x}", name.empty() ? "switch" : name, Raw(node.guid));
}

// How many hosts each fabric has, by its label in `components`.
std::map<Row, std::size_t> FabricsOf(const std::vector<Row>& components,
                                     const Placement& placement) {
  std::map<Row, std::size_t> fabrics;
  for (const auto& [row, hosts] : placement.hosts) fabrics[components[row]] += hosts.size();
  return fabrics;
}

class TreeBuilder {
 public:
  TreeBuilder(const Fabric& fabric, const Placement& placement)
      : fabric_(fabric),
        placement_(placement),
        graph_(fabric),
        tiers_(routing::DisplayTiers(graph_)) {}

  SlurmTree Build() && {
    const bool has_tiers = !tiers_.empty();
    tiers_.resize(graph_.rows());
    std::vector<Row> rows = routing::Indices(graph_.rows());
    std::ranges::sort(rows, {}, [&](Row row) { return tiers_[row]; });
    for (const Row row : rows) AddSwitch(row);
    const int fabrics = AddRoots();
    std::ranges::sort(lines_, [](const SlurmGroup& a, const SlurmGroup& b) {
      return a.level == b.level ? NaturalLess(a.name, b.name) : a.level < b.level;
    });
    return {std::move(lines_), has_tiers, fabrics};
  }

 private:
  using Lines = std::set<std::size_t>;

  std::size_t AddLeaf(std::string name, const Placement::Names& hosts) {
    lines_.push_back({.name = std::move(name), .hosts = hosts});
    return lines_.size() - 1;
  }

  std::size_t AddParent(std::string name, const Lines& children) {
    SlurmGroup parent{.name = std::move(name)};
    for (const std::size_t child : children) {
      parent.switches.push_back(lines_[child].name);
      parent.level = std::max(parent.level, lines_[child].level + 1);
    }
    std::ranges::sort(parent.switches, NaturalLess);
    has_parent_.insert(children.begin(), children.end());
    lines_.push_back(std::move(parent));
    return lines_.size() - 1;
  }

  // The switches of all lower tiers must have been added.
  void AddSwitch(Row row) {
    Lines children;
    for (const Channel channel : graph_.Cables(row)) {
      const Row next = graph_.To(channel);
      if (tiers_[next] < tiers_[row] && line_of_.contains(next)) children.insert(line_of_[next]);
    }
    const std::string name = SwitchName(fabric_.SwitchAt(row));
    const auto placed = placement_.hosts.find(row);
    if (placed == placement_.hosts.end()) {
      if (!children.empty()) line_of_[row] = AddParent(name, children);
    } else if (children.empty()) {
      line_of_[row] = AddLeaf(name, placed->second);
    } else {
      children.insert(AddLeaf(name + "-hosts", placed->second));
      line_of_[row] = AddParent(name, children);
    }
  }

  // Returns the number of fabrics.
  int AddRoots() {
    const std::vector<Row> components = graph_.Components(routing::Usability::kDown);
    const auto fabrics = FabricsOf(components, placement_);
    const Row largest =
        std::ranges::max_element(fabrics, {}, [](auto& entry) { return entry.second; })->first;
    std::map<Row, Lines> tops;
    for (const auto& [row, line] : line_of_) {
      if (!has_parent_.contains(line)) tops[components[row]].insert(line);
    }
    if (!placement_.unknown.empty()) tops[largest].insert(AddLeaf("unplaced", placement_.unknown));
    for (const auto& [first, lines] : tops) {
      if (lines.size() == 1) continue;
      AddParent(first == largest ? "root" : SwitchName(fabric_.SwitchAt(first)) + "-root", lines);
    }
    return static_cast<int>(fabrics.size());
  }

  const Fabric& fabric_;
  const Placement& placement_;
  const Graph graph_;
  std::vector<int> tiers_;
  std::vector<SlurmGroup> lines_;
  std::map<Row, std::size_t> line_of_;
  Lines has_parent_;
};

absl::Status CheckSizes(std::span<const int> sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] > 0 && sizes[i] % sizes[0] == 0 && (i == 0 || sizes[i] > sizes[i - 1]) &&
        std::has_single_bit(static_cast<unsigned>(sizes[i] / sizes[0])) &&
        sizes[i] / sizes[0] <= kMaxBlocksJoined) {
      continue;
    }
    return absl::InvalidArgumentError(
        fmt::format("Slurm would refuse the block size {}: sizes are above 0 and rise, and each is "
                    "the first times a power of two up to {}, as in 18,36,144",
                    sizes[i], kMaxBlocksJoined));
  }
  return absl::OkStatus();
}

struct Block {
  SlurmGroup group;
  std::optional<std::uint32_t> pod;

  int size() const { return static_cast<int>(group.hosts.size()); }
};

// Returns the size of the smallest block, ignoring a few that are far below the median, such as a
// leaf of login nodes. Slurm limits a job of N nodes to N / size blocks, so a tiny size would be no
// limit.
int BaseSize(const std::vector<Block>& blocks) {
  std::vector<int> sizes(blocks.size());
  std::ranges::transform(blocks, sizes.begin(), &Block::size);
  std::ranges::sort(sizes);
  int spare = std::accumulate(sizes.begin(), sizes.end(), 0) / 10;
  std::size_t base = 0;
  while (2 * sizes[base] < sizes[sizes.size() / 2] && sizes[base] <= spare) spare -= sizes[base++];
  return sizes[base];
}

// Slurm 24 refuses a block below the base size, and runs no job on a host that is in none. So each
// such block is merged into the nearest full block, in its own pod if possible. Returns the hosts
// that moved.
Placement::Names MergeSmallBlocks(std::vector<Block>& blocks, int base) {
  std::vector<int> full;
  for (int i = 0; i < std::ssize(blocks); ++i) {
    if (blocks[i].size() >= base) full.push_back(i);
  }
  Placement::Names moved_hosts;
  for (int small = 0; small < std::ssize(blocks); ++small) {
    if (blocks[small].size() >= base) continue;
    const int nearest = std::ranges::min(full, {}, [&](int i) {
      return std::pair(blocks[i].pod != blocks[small].pod, std::abs(i - small));
    });
    for (const std::string& host : blocks[small].group.hosts) {
      blocks[nearest].group.hosts.push_back(host);
      moved_hosts.push_back(host);
    }
  }
  std::erase_if(blocks, [&](const Block& block) { return block.size() < base; });
  return moved_hosts;
}

// Slurm joins blocks by twos, fours and so on from the start of the file. Returns the largest such
// group that never spans two pods, or 1 if there is only one pod.
int BlocksToJoin(const std::vector<Block>& blocks) {
  unsigned starts = 0;
  for (unsigned i = 1; i < blocks.size(); ++i) {
    if (blocks[i].pod != blocks[i - 1].pod) starts |= i;
  }
  return starts == 0 ? 1 : 1 << std::countr_zero(starts);
}

std::string Heading(std::string_view plugin) {
  return fmt::format("# Written by mapctl export, for TopologyPlugin=topology/{}\n", plugin);
}

}  // namespace

SlurmTree TreeOf(const Fabric& fabric, const Placement& placement) {
  return TreeBuilder(fabric, placement).Build();
}

absl::StatusOr<SlurmBlocks> BlocksOf(const Fabric& fabric, const Placement& placement,
                                     std::span<const int> sizes) {
  RETURN_IF_ERROR(CheckSizes(sizes));
  std::vector<Row> leaves;
  leaves.reserve(placement.hosts.size());
  for (const auto& [row, hosts] : placement.hosts) leaves.push_back(row);
  const auto name_of = [&](Row row) { return SwitchName(fabric.SwitchAt(row)); };
  std::ranges::sort(leaves, NaturalLess, name_of);

  const std::vector<Locality> places = LocalityOf(fabric, leaves);
  std::vector<Block> blocks(leaves.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    blocks[places[i].leaf] = {{.name = name_of(leaves[i]), .hosts = placement.hosts.at(leaves[i])},
                              places[i].pod};
  }
  const auto fabrics = FabricsOf(Graph(fabric).Components(routing::Usability::kDown), placement);
  SlurmBlocks result{.sizes = {sizes.begin(), sizes.end()},
                     .fabrics = static_cast<int>(fabrics.size())};
  if (sizes.empty()) {
    const int base = BaseSize(blocks);
    result.moved_hosts = MergeSmallBlocks(blocks, base);
    result.sizes.push_back(base);
    if (const int joined = BlocksToJoin(blocks); joined > 1) result.sizes.push_back(base * joined);
  }
  result.blocks.reserve(blocks.size());
  for (Block& block : blocks) result.blocks.push_back(std::move(block.group));
  return result;
}

std::string FormatTopology(const SlurmTree& tree) {
  std::string text = Heading("tree");
  int level = -1;
  for (const SlurmGroup& line : tree.switches) {
    if (std::exchange(level, line.level) != line.level)
      text += fmt::format("\n# Level {}\n", level);
    text += line.hosts.empty()
                ? fmt::format("SwitchName={} Switches={}\n", line.name,
                              absl::StrJoin(line.switches, ","))
                : fmt::format("SwitchName={} Nodes={}\n", line.name, FormatHostRanges(line.hosts));
  }
  return text;
}

std::string FormatTopology(const SlurmBlocks& blocks) {
  std::string text = Heading("block");
  for (const SlurmGroup& block : blocks.blocks) {
    text += fmt::format("BlockName={} Nodes={}\n", block.name, FormatHostRanges(block.hosts));
  }
  return text + fmt::format("BlockSizes={}\n", absl::StrJoin(blocks.sizes, ","));
}

}  // namespace mapperd::mapctl
