// The commands that write a fabric: mapctl export in the formats of other programs, mapctl save as
// a saved map, and mapctl generate as the dump of a synthetic fabric.
#include <array>
#include <filesystem>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "core/formats/host_list.h"
#include "core/util/counting.h"
#include "core/util/spelling.h"
#include "tools/mapctl/export/graphviz.h"
#include "tools/mapctl/export/slurm.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlurmGroup, name, level, hosts, switches)

namespace {

using Names = std::vector<std::string>;

enum class Format { kSlurmTree, kSlurmBlock, kIbnetdiscover, kGraphviz };
// The formats' own names come first, in the order of the enum. The aliases follow.
constexpr auto kFormats = std::to_array<std::pair<std::string_view, Format>>({
    {"slurm-tree", Format::kSlurmTree},
    {"slurm-block", Format::kSlurmBlock},
    {"ibnetdiscover", Format::kIbnetdiscover},
    {"graphviz", Format::kGraphviz},
    {"slurm", Format::kSlurmTree},
    {"topology.conf", Format::kSlurmTree},
    {"tree", Format::kSlurmTree},
    {"block", Format::kSlurmBlock},
    {"ibsim", Format::kIbnetdiscover},
    {"ibnet", Format::kIbnetdiscover},
    {"dot", Format::kGraphviz},
});

constexpr std::size_t kMaxRangesShown = 6;

struct Exported {
  std::string text;
  Json json;
};

absl::StatusOr<Format> ParseFormat(const std::string& word) {
  std::vector<std::string_view> names;
  for (const auto& [name, format] : kFormats) {
    if (name == absl::AsciiStrToLower(word)) return format;
    names.push_back(name);
  }
  std::string hint = DidYouMean(word, names);
  if (hint.empty()) hint = "; choose slurm-tree, slurm-block, ibnetdiscover or graphviz";
  return UsageError(fmt::format("there is no format \"{}\"{}", word, hint));
}

absl::StatusOr<Names> HostsAskedFor(const ExportOptions& options) {
  if (!options.hosts) return Names();
  if (std::error_code absent;
      options.hosts->starts_with('@') &&
      std::filesystem::equivalent(options.hosts->substr(1), options.output, absent)) {
    return UsageError(options.hosts->substr(1) + " holds the hosts; write to another file");
  }
  ASSIGN_OR_RETURN(const auto listed, ReadHostOption("--hosts", *options.hosts));
  const auto names = listed | std::views::transform(&ListedHost::name);
  return Names(names.begin(), names.end());
}

// PlaceHosts and BlocksOf return InvalidArgument only for a bad option.
absl::Status BadOptionAsUsageError(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? UsageError(std::string(status.message())) : status;
}

// Prints "WHAT: node[01-16] (16 hosts)", unless `hosts` is empty.
void RemarkOn(const Names& hosts, std::string_view what) {
  if (hosts.empty()) return;
  // GUIDs are written in full, so that the user can search for them.
  Names ranges = hosts[0].starts_with("0x") ? hosts : HostRanges(hosts);
  if (ranges.size() > kMaxRangesShown) {
    ranges.resize(kMaxRangesShown);
    ranges.emplace_back("...");
  }
  Remark("{}: {} ({})", what, absl::StrJoin(ranges, ","), Pluralize(hosts.size(), "host"));
}

void Explain(const Placement& placement, const ExportOptions& options) {
  if (!placement.rail.empty()) {
    Remark("hosts are placed by the rail {}; --rail chooses among {}", placement.rail,
           absl::StrJoin(placement.devices, ", "));
  }
  for (const auto& [device, hosts] : placement.off_rail) {
    RemarkOn(hosts, fmt::format("{}, so placed by {}",
                                placement.rail.empty() ? "with several ports and no device names"
                                                       : "without " + placement.rail,
                                device.empty() ? "one of their ports" : device));
  }
  RemarkOn(placement.absent, "absent, and kept in place");
  RemarkOn(placement.shortened, "written without their domain, unless --hosts spells it");
  // If every host of --hosts was found, the hosts that were left out do not matter.
  if (options.hosts && placement.unknown.empty()) return;
  RemarkOn(placement.unnamed, "left out until --node-name-map gives them a host name");
  RemarkOn(placement.switchless, "left out, because they are not cabled to a switch");
  if (placement.aggregation_nodes > 0) {
    Remark("left out, because they are parts of switches: {}",
           Pluralize(placement.aggregation_nodes, "aggregation node"));
  }
}

Json PlacementJson(const Placement& placement) {
  std::vector<Json> off_rail;
  for (const auto& [device, hosts] : placement.off_rail) {
    for (const std::string& host : hosts) off_rail.push_back({{"host", host}, {"device", device}});
  }
  return With(JSON_OF(placement, absent, unknown, unnamed, switchless),
              {{"rail", TextOrNull(placement.rail)}, {"off_rail", std::move(off_rail)}});
}

Exported ExportTree(const Fabric& fabric, const Placement& placement,
                    const ExportOptions& options) {
  const SlurmTree tree = TreeOf(fabric, placement);
  Explain(placement, options);
  RemarkOn(placement.unknown, "not in the map, so put on the switch \"unplaced\"");
  if (!tree.has_tiers)
    Remark("the fabric is not a tree, so its switches hang directly from a root");
  if (tree.fabrics > 1) {
    Remark(
        "the hosts are on {} fabrics that no cable joins, so Slurm will say that no "
        "switch can reach all nodes, and no job will span two",
        tree.fabrics);
  }
  return {FormatTopology(tree), {{"switches", tree.switches}}};
}

absl::StatusOr<Exported> ExportBlocks(const Fabric& fabric, const Placement& placement,
                                      const ExportOptions& options) {
  const absl::StatusOr<SlurmBlocks> blocks = BlocksOf(fabric, placement, options.block_sizes);
  if (!blocks.ok()) return BadOptionAsUsageError(blocks.status());
  Explain(placement, options);
  RemarkOn(placement.unknown, "not in the map, so in no block");
  RemarkOn(blocks->moved_hosts, "too few on their switch for a block, so put in a neighbour's");
  const int base = blocks->sizes[0];
  std::size_t largest = 0;
  Names in_small_blocks;
  for (const SlurmGroup& block : blocks->blocks) {
    largest = std::max(largest, block.hosts.size());
    if (std::ssize(block.hosts) >= base) continue;
    in_small_blocks.insert(in_small_blocks.end(), block.hosts.begin(), block.hosts.end());
  }
  RemarkOn(in_small_blocks, fmt::format("in blocks of under {}, which Slurm 24 refuses", base));
  if (options.block_sizes.empty() && blocks->moved_hosts.empty() && 2U * base <= largest) {
    Remark(
        "blocks have {} to {} hosts, and Slurm plans with the smallest; choose hosts "
        "with --hosts, or set --block-sizes",
        base, largest);
  }
  if (blocks->fabrics > 1) {
    Remark(
        "the hosts are on {} fabrics that no cable joins, which blocks cannot express; "
        "give each its own partition",
        blocks->fabrics);
  }
  return Exported{FormatTopology(*blocks),
                  {{"blocks", blocks->blocks},
                   {"lodgers", blocks->moved_hosts},
                   {"block_sizes", blocks->sizes}}};
}

absl::StatusOr<Exported> ExportSlurm(Format format, const Fabric& fabric,
                                     const ExportOptions& options) {
  ASSIGN_OR_RETURN(const Names hosts, HostsAskedFor(options));
  const absl::StatusOr<Placement> placement = PlaceHosts(fabric, options.rail, hosts);
  if (!placement.ok()) return BadOptionAsUsageError(placement.status());
  absl::StatusOr<Exported> exported = format == Format::kSlurmTree
                                          ? ExportTree(fabric, *placement, options)
                                          : ExportBlocks(fabric, *placement, options);
  if (exported.ok()) exported->json.update(PlacementJson(*placement));
  return exported;
}

// ibsim stops at its default limits, and does not say which option raises them.
void SuggestIbsimOptions(const Fabric& fabric) {
  constexpr std::size_t kNodes = 2048;
  constexpr std::size_t kSwitches = 256;
  constexpr std::size_t kPorts = 13312;
  constexpr int kLids = 30720;
  std::size_t ports = 0;
  for (const Node& node : fabric.nodes()) ports += node.ports.size();
  const bool has_high_lid = std::ranges::any_of(
      fabric.end_ports(), [](const EndPort& end) { return Raw(end.lid) + (1 << end.lmc) > kLids; });
  if (fabric.nodes().size() > kNodes || fabric.switches().size() > kSwitches || ports > kPorts ||
      has_high_lid) {
    Remark("for a fabric of this size, run: ibsim -s -N {} -S {} -P {} -L {} FILE",
           fabric.nodes().size(), fabric.switches().size(), ports, kMaxLid + 1);
  }
}

absl::StatusOr<Exported> Export(Format format, const Fabric& fabric, const ExportOptions& options) {
  if (format == Format::kGraphviz) return Exported{FormatGraphviz(fabric), Count(fabric)};
  if (format != Format::kIbnetdiscover) return ExportSlurm(format, fabric, options);
  SuggestIbsimOptions(fabric);
  return Exported{FormatDump(fabric), Count(fabric)};
}

}  // namespace

Result RunExport(const ExportOptions& options) {
  ASSIGN_OR_RETURN(const Format format, ParseFormat(options.words[0]));
  if (format != Format::kSlurmBlock && !options.block_sizes.empty()) {
    return UsageError("--block-sizes is only for slurm-block");
  }
  if (format > Format::kSlurmBlock && (options.hosts || !options.rail.empty())) {
    return UsageError("--hosts and --rail are only for slurm-tree and slurm-block");
  }
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  ASSIGN_OR_RETURN(Exported exported, Export(format, map.fabric, options));

  if (!options.output.empty()) {
    RETURN_IF_ERROR(WriteResult(options, options.output, exported.text));
  } else if (!options.json) {
    PrintRaw(exported.text);
  }
  if (options.json) PrintJson(With(exported.json, {{"format", kFormats[Raw(format)].first}}));
  return ExitCode::kOk;
}

Result RunSave(const Options& options) {
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  const std::string& path = options.words[0];
  RETURN_IF_ERROR(SaveMap(options, path, map));
  if (options.json) {
    PrintJson(With(Count(map.fabric), {{"path", path}, {"epoch", map.epoch}}));
  } else {
    // Not on standard output, which may be the file.
    Remark("saved {} to {}", Text(Count(map.fabric)), path);
  }
  return ExitCode::kOk;
}

Result RunGenerate(const Options& options) {
  ASSIGN_OR_RETURN(const Fabric fabric, OrUsageError(Generate(options.words[0])));
  options.json ? PrintJson(With(Count(fabric), {{"name", options.words[0]}}))
               : PrintRaw(FormatDump(fabric));
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
