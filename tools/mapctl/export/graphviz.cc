#include "tools/mapctl/export/graphviz.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/fabric/hosts.h"
#include "core/fabric/labels.h"
#include "core/formats/host_list.h"
#include "core/routing/fat_tree.h"
#include "core/util/counting.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd::mapctl {
namespace {

// With more host ports than this, the hosts of each switch share one box.
constexpr std::size_t kMaxHostPortsDrawn = 200;
constexpr std::size_t kMaxLabelLineBytes = 100;
constexpr std::size_t kMaxRangesInLabel = 3;
constexpr std::size_t kMaxEdgesLabelled = 200;
constexpr std::size_t kMaxEdgesOptimized = 2000;  // Above this, dot settles for a quick layout.
constexpr int kHostTier = -1;
constexpr char kAbsent[] = ", style=dashed, color=red";

// Escapes one line of a label. Graphviz expands backslashes and HTML's entities even in a quoted
// string, and would copy U+FFFE and U+FFFF into SVG, where they are not allowed.
std::string Escaped(std::string_view name) {
  std::string text = Printable(name);
  if (text.size() > kMaxLabelLineBytes) {
    text.resize(kMaxLabelLineBytes);
    while (Printable(text) != text) text.pop_back();
    text += "...";
  }
  return absl::StrReplaceAll(
      text,
      {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\ufffe", "\ufffd"}, {"\uffff", "\ufffd"}});
}

class GraphWriter {
 public:
  explicit GraphWriter(const Fabric& fabric)
      : fabric_(fabric), tiers_(routing::DisplayTiers(routing::Graph(fabric))) {}

  std::string Write() && {
    AddSwitches();
    const std::vector<Host> hosts = HostsOf(fabric_);
    const std::size_t ports =
        std::ranges::count(fabric_.end_ports(), EndPort::Role::kHost, &EndPort::role);
    if (ports > kMaxHostPortsDrawn) {
      AddHostsBySwitch(hosts);
    } else {
      for (const Host& host : hosts) AddHost(host);
    }
    AddCables();
    return Text();
  }

 private:
  struct Box {
    int tier = 0;
    std::string id;

    friend auto operator<=>(const Box&, const Box&) = default;
  };
  // The box of the higher tier, which dot ranks first, the other box, and whether the cables are
  // down.
  using Edge = std::tuple<Box, Box, bool>;

  void AddBox(const Box& box, const std::string& label, bool absent) {
    ranks_[box.tier] +=
        fmt::format("    \"{}\" [label=\"{}\"{}{}];\n", box.id, label,
                    box.tier == kHostTier ? ", fillcolor=white" : "", absent ? kAbsent : "");
  }

  void AddSwitches() {
    const auto labels = LabelsOf(fabric_);
    std::vector<Guid> switches(fabric_.switches().begin(), fabric_.switches().end());
    std::ranges::stable_sort(switches, NaturalLess, [&](Guid guid) { return labels.at(guid); });
    for (const Guid guid : switches) {
      const Row row = *fabric_.RowOf(guid);
      const Node& node = fabric_.SwitchAt(row);
      const Box box{tiers_.empty() ? 0 : tiers_[row], fmt::format("S-{:016x}", Raw(guid))};
      AddBox(box, Escaped(labels.at(guid)), node.absent_since.has_value());
      for (std::size_t number = 1; number < node.ports.size(); ++number) {
        if (node.ports[number].peer) boxes_[{guid, static_cast<PortNum>(number)}] = box;
      }
    }
  }

  void AddHost(const Host& host) {
    const Box box{kHostTier, fmt::format("H-{:016x}", Raw(host.ports[0]->guid))};
    AddBox(box, Escaped(host.name), std::ranges::none_of(host.ports, &EndPort::present));
    for (const EndPort* end : host.ports) boxes_[end->id] = box;
  }

  void AddHostsBySwitch(const std::vector<Host>& hosts) {
    const auto box_of = [&](Row row) {
      return Box{kHostTier, fmt::format("hosts-{:016x}", Raw(fabric_.switches()[row]))};
    };
    std::map<Row, std::set<const Host*>> by_switch;
    for (const Host& host : hosts) {
      if (!std::ranges::all_of(host.ports, [](auto* end) { return end->row.has_value(); })) {
        AddHost(host);
        continue;
      }
      for (const EndPort* end : host.ports) {
        by_switch[*end->row].insert(&host);
        boxes_[end->id] = box_of(*end->row);
      }
    }
    for (const auto& [row, members] : by_switch) AddBox(box_of(row), LabelOf(members), false);
  }

  static std::string LabelOf(const std::set<const Host*>& hosts) {
    std::vector<std::string> names;
    for (const Host* host : hosts) {
      if (host->source != NameSource::kGuid) names.push_back(host->name);
    }
    std::string label = Pluralize(hosts.size(), "host");
    if (names.size() < hosts.size())
      label += fmt::format(", {} unnamed", hosts.size() - names.size());
    const std::vector<std::string> ranges = HostRanges(names);
    for (std::size_t i = 0; i < std::min(ranges.size(), kMaxRangesInLabel); ++i) {
      label += "\\n" + Escaped(ranges[i]);
    }
    return ranges.size() > kMaxRangesInLabel ? label + "\\n..." : label;
  }

  void AddCables() {
    for (const auto& [end, box] : boxes_) {
      const Port& port = *fabric_.Find(end);
      const auto far = boxes_.find(*port.peer);
      if (far == boxes_.end() || std::tie(box, end) < std::tie(far->second, far->first)) continue;
      edges_[{box, far->second, !port.LinkIsUp()}].push_back(
          fmt::format("{}-{}", Raw(end.port), Raw(port.peer->port)));
    }
  }

  std::string Text() const {
    const bool is_big = edges_.size() > kMaxEdgesLabelled;
    std::string text = "// Written by mapctl export.\ngraph fabric {\n";
    text += tiers_.empty() ? "  graph [layout=neato, overlap=scale];\n"
                           : fmt::format("  graph [rankdir=LR, nodesep=0.1, ranksep={}];\n",
                                         1 + std::min<std::size_t>(edges_.size() / 100, 40));
    text += "  graph [splines=line, outputorder=edgesfirst];\n";
    if (edges_.size() > kMaxEdgesOptimized)
      text += "  graph [nslimit=0.1, nslimit1=0.1, mclimit=0.1];\n";
    text +=
        "  node [shape=box, style=filled, fillcolor=lightblue, fontname=Helvetica, height=0.3];\n";
    text += fmt::format("  edge [color=\"{}\", fontname=Helvetica];\n",
                        is_big ? "#00000040" : "#606060");
    for (const auto& [tier, boxes] : ranks_) {
      const bool is_rank = !tiers_.empty() && tier != kHostTier;
      text += fmt::format("  {{\n{}{}  }}\n", is_rank ? "    rank=same;\n" : "", boxes);
    }
    for (const auto& [edge, ports] : edges_) {
      const auto& [from, to, is_down] = edge;
      text += fmt::format(R"(  "{}" -- "{}" [cables={}, tooltip="ports {}")", from.id, to.id,
                          ports.size(), absl::StrJoin(ports, " "));
      if (!tiers_.empty() && from.tier != to.tier) text += ", tailport=e, headport=w";
      if (ports.size() > 1) text += fmt::format(", penwidth={}", std::min<int>(ports.size(), 4));
      if (ports.size() > 1 && !is_big) text += fmt::format(", xlabel={}", ports.size());
      text += fmt::format("{}];\n", is_down ? kAbsent : "");
    }
    return text + "}\n";
  }

  const Fabric& fabric_;
  const std::vector<int> tiers_;
  std::map<int, std::string, std::greater<>> ranks_;  // The boxes of each tier, as text.
  std::map<PortId, Box> boxes_;                       // For each port that has a cable.
  std::map<Edge, std::vector<std::string>> edges_;    // The ports of each cable: "19-1".
};

}  // namespace

std::string FormatGraphviz(const Fabric& fabric) { return GraphWriter(fabric).Write(); }

}  // namespace mapperd::mapctl
