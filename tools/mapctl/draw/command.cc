// mapctl draw: the fabric as one self-contained HTML page.
#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <filesystem>
#include <new>
#include <ranges>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "common/mapfile/file_image.h"
#include "core/fabric/find.h"
#include "core/fabric/hosts.h"
#include "core/fabric/labels.h"
#include "tools/mapctl/doctor/examine.h"
#include "tools/mapctl/draw/layout.h"
#include "tools/mapctl/draw/load.h"
#include "tools/mapctl/draw/page.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using namespace draw;

// Numbers the points, which are the things that the page draws. First come the switches, in row
// order, and then the cabled ports of all other nodes.
struct Points {
  explicit Points(const Fabric& fabric) {
    for (const Guid guid : fabric.switches()) all.push_back({guid, PortNum{0}});
    for (const Node& node : fabric.nodes()) {
      for (std::size_t port = 0; port < node.ports.size() && !node.IsSwitch(); ++port) {
        if (node.ports[port].peer) all.push_back({node.guid, static_cast<PortNum>(port)});
      }
    }
    for (std::size_t i = 0; i < all.size(); ++i) index[all[i]] = i;
  }

  // Returns the index of the point that `port` belongs to. It must be a switch's port, or have a
  // cable.
  std::size_t Of(PortId port) const {
    const auto found = index.find(port);
    return found != index.end() ? found->second : index.at({port.node, PortNum{0}});
  }

  std::vector<PortId> all;
  absl::flat_hash_map<PortId, std::size_t> index;
};

// Every cable, by its lesser end, ascending.
std::vector<PortId> CablesOf(const Fabric& fabric) {
  std::vector<PortId> cables;
  for (const Node& node : fabric.nodes()) {
    for (std::size_t port = 0; port < node.ports.size(); ++port) {
      const PortId id{node.guid, static_cast<PortNum>(port)};
      if (node.ports[port].peer && id <= *node.ports[port].peer) cables.push_back(id);
    }
  }
  return cables;
}

Json SpanJson(Span span) {
  const auto rounded = [](double share) { return std::round(share * 1e7) / 1e7; };
  return Json::array({rounded(span.start), rounded(span.width)});
}

Json PointJson(const Map& map, const Layout& layout, const std::string& label, PortId id) {
  const Node& node = *map.fabric.Find(id.node);
  const Port& port = node.port(id.port);
  const Routes& routes = map.routing.routes;
  Json json = {{"guid", port.guid}, {"name", DisplayName(node)}, {"lid", port.lid}};
  if (node.guid != port.guid) json["node_guid"] = node.guid;
  if (port.lmc > 0) json["lmc"] = port.lmc;
  if (const auto column = routes.IndexOf({port.guid})) json["column"] = *column;
  if (map.policy.drained_nodes.contains(node.guid)) json["state"] = "drained";
  if (node.absent_since) json["state"] = "absent";
  if (const auto row = map.fabric.RowOf(node.guid)) {
    json["label"] = label;
    json["tier"] = layout.tiers[*row];
    json["span"] = SpanJson(layout.spans[*row]);
    if (std::ranges::binary_search(routes.unread, node.guid)) json["unread"] = true;
  }
  return json;
}

// Empty for a link in ordinary use. `near` is the lesser end.
std::string_view LinkState(const Map& map, PortId near) {
  const Port& port = *map.fabric.Find(near);
  if (!port.LinkIsUp()) return "down";
  if (IsDrained(map, near)) return "drained";
  if (IsHeld(map, near)) return "held";
  return LinkStateAt(map.fabric, port) == PortState::kActive ? "" : "inactive";
}

Json DrawnLinkJson(const Map& map, const Points& points, const Loads& loads, PortId near) {
  const PortId far = *map.fabric.Find(near)->peer;
  const auto load = [&](PortId port) { return loads.contains(port) ? loads.at(port) : 0; };
  Json json = {{"ends", Json::array({points.Of(near), points.Of(far)})},
               {"ports", Json::array({near.port, far.port})},
               {"load", Json::array({load(near), load(far)})},
               {"rate", RateOf(SlowerEnd(map.fabric, near))}};
  if (const std::string_view state = LinkState(map, near); !state.empty()) json["state"] = state;
  return json;
}

Json DrawnHostJson(const Points& points, const Host& host) {
  return {{"name", host.name},
          {"points", ArrayOf(host.ports, [&](const EndPort* end) { return points.Of(end->id); })},
          {"devices", host.devices}};
}

// A finding may name a cable or a node that the map lacks, which is then left out.
Json DrawnFindingJson(const Fabric& fabric, const Points& points, const std::vector<PortId>& cables,
                      const Finding& finding) {
  std::vector<Json> links;
  for (const PortId id : finding.cables) {
    const Port* port = fabric.Find(id);
    if (!port || !port->peer) continue;
    links.emplace_back(std::ranges::lower_bound(cables, std::min(id, *port->peer)) -
                       cables.begin());
  }
  const std::set<Guid> nodes(finding.nodes.begin(), finding.nodes.end());
  std::vector<Json> concerned;
  for (std::size_t i = 0; i < points.all.size() && !nodes.empty(); ++i) {
    if (nodes.contains(points.all[i].node)) concerned.emplace_back(i);
  }
  return With(JSON_OF(finding, severity, kind, summary, next_step),
              {{"links", std::move(links)}, {"points", std::move(concerned)}});
}

Json GroupJson(const Layout::Group& group) {
  return {{"kind", group.is_pod ? "pod" : "plane"},
          {"points", group.members},
          {"span", SpanJson(group.span)}};
}

Json StackJson(const Points& points, const Layout::Stack& stack) {
  return {{"switch", stack.row},
          {"points", ArrayOf(stack.ports, [&](PortId id) { return points.Of(id); })},
          {"span", SpanJson(stack.span)}};
}

// Returns the LFT columns one after another, compressed with zlib, which every browser can unpack.
std::string PackedTables(const Routes& routes) {
  std::vector<PortNum> entries;
  entries.reserve(routes.columns.size() * routes.switches.size());
  for (const Column& column : routes.columns) {
    entries.insert(entries.end(), column->begin(), column->end());
  }
  uLongf size = compressBound(entries.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(entries.data()), entries.size()) != Z_OK) {
    throw std::bad_alloc();  // With room for the result, nothing else can fail.
  }
  return absl::Base64Escape(packed.substr(0, size));
}

// The JSON that tells the page about a fabric. docs/draw.md lists the fields. Equal inputs give
// equal data.
absl::StatusOr<Json> PageData(const DrawOptions& options) {
  ASSIGN_OR_RETURN(Examination examined, Examine(options));
  const bool computed = !HasTables(examined.map, options);
  if (computed) examined.map.routing = std::move(examined.computed);
  const RoutedMap routed{std::move(examined.map), computed};
  const Map& map = routed.map;
  const Fabric& fabric = map.fabric;
  const Points points(fabric);
  Json route;  // The two points whose route the page opens with, or null.
  for (const std::string& name : options.route | std::views::take(2)) {
    ASSIGN_OR_RETURN(const EndPort* end, FindEndPort(fabric, name, map.cluster));
    route.push_back(points.Of(end->id));
  }
  const Layout layout = LayOut(fabric);
  const Loads loads = CountLoads(fabric, map.routing.routes);
  const auto labels = LabelsOf(fabric);
  const std::vector<PortId> cables = CablesOf(fabric);

  const std::string file_name = std::filesystem::path(options.file).filename();
  const auto point = [&](PortId id) { return PointJson(map, layout, labels.at(id.node), id); };
  return Json{{"title", map.cluster.empty() ? file_name : map.cluster},
              {"epoch", map.epoch},
              {"changed_at", map.changed_at},
              {"census", Count(fabric)},
              {"tables", routed.Origin()},
              {"approximate", !AdaptiveSwitches(fabric).empty()},
              {"shape", layout.ring ? "ring" : "tree"},
              {"route", route},
              {"points", ArrayOf(points.all, point)},
              {"links", ArrayOf(cables, DrawnLinkJson, map, points, loads)},
              {"hosts", ArrayOf(HostsOf(fabric), DrawnHostJson, points)},
              {"groups", ArrayOf(layout.groups, GroupJson)},
              {"stacks", ArrayOf(layout.stacks, StackJson, points)},
              {"findings", ArrayOf(examined.findings, DrawnFindingJson, fabric, points, cables)},
              {"unchecked", examined.unchecked},
              {"entries", PackedTables(map.routing.routes)}};
}

std::string PolicyHash(std::string_view source) {
  const auto digest = mapfile::Sha256(source);
  return "sha256-" + absl::Base64Escape(std::string(digest.begin(), digest.end()));
}

// Puts the files of page/ and the fabric's data together as one document. Its content security
// policy lets a browser run the page's own script and style, and load or run nothing else.
std::string Html(const std::string& json) {
  // FormatJson escapes every "<", so the data cannot end its <script> element. All markers are
  // replaced in one pass, so a name that spells a marker is left alone.
  return absl::StrReplaceAll(kPageHtml, {{"@STYLE_HASH@", PolicyHash(kPageStyle)},
                                         {"@SCRIPT_HASH@", PolicyHash(kPageScript)},
                                         {"@STYLE@", kPageStyle},
                                         {"@SCRIPT@", kPageScript},
                                         {"@DATA@", json}});
}

}  // namespace

Result RunDraw(const DrawOptions& options) {
  if (options.output.empty() && !options.json && isatty(STDOUT_FILENO)) {
    return UsageError("this is a page for a browser; add -o fabric.html, and open that file");
  }
  const Progress progress("drawing the fabric");
  ASSIGN_OR_RETURN(Json data, PageData(options));
  std::string text = FormatJson(std::move(data));
  if (!options.json) text = Html(text);
  if (options.output.empty()) PrintRaw(text);
  if (!options.output.empty()) RETURN_IF_ERROR(WriteResult(options, options.output, text));
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
