// mapctl route: follows a packet through the LFTs, hop by hop.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/fabric/find.h"
#include "core/formats/lines.h"
#include "core/util/counting.h"
#include "core/verify/trace.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

// With LMC, each of a port's LIDs has its own route. Returns the offset of the LID that was typed
// from the port's base LID, or 0 if the port was named in another way.
std::uint8_t OffsetOf(const EndPort& end, const std::string& typed) {
  const std::string lower = absl::AsciiStrToLower(typed);
  Fields fields(lower);
  if (fields.Take("lid")) fields.Take(":");
  const int base = fields.Take("0x") ? 16 : 10;
  int lid = 0;
  if (!fields.Number(lid, base) || !fields.rest().empty()) return 0;
  const int offset = lid - Raw(end.lid);
  return offset >= 0 && offset < 1 << end.lmc ? offset : 0;
}

// One node on the route. The sender has no `in` port, and the receiver has no `out` port.
struct Stop {
  const Node* node;
  Lid lid;
  std::optional<PortNum> in;
  std::optional<PortNum> out;
};

std::vector<Stop> StopsOf(const Fabric& fabric, const EndPort& from, const EndPort& to, Lid to_lid,
                          const std::vector<Hop>& hops, bool delivered) {
  std::vector<Stop> stops;
  if (from.role != EndPort::Role::kSwitch && &from != &to) {
    stops.push_back({fabric.Find(from.id.node), from.lid, std::nullopt, from.id.port});
  }
  for (const Hop& hop : hops) {
    const Node* node = fabric.Find(hop.node);
    stops.push_back({node, node->ports[0].lid, hop.in,
                     hop.out == kNoRoute ? std::nullopt : std::optional(hop.out)});
  }
  if (delivered && (to.role != EndPort::Role::kSwitch || hops.empty())) {
    stops.push_back({fabric.Find(to.id.node), to_lid, to.id.port, std::nullopt});
  }
  return stops;
}

// The link by which the packet leaves, if it is up.
const Port* LinkOut(const Fabric& fabric, const Stop& stop) {
  const PortId id{stop.node->guid, stop.out.value_or(PortNum{0})};
  const Port* port = fabric.Find(id);
  return port && port->LinkIsUp() ? &SlowerEnd(fabric, id) : nullptr;
}

Json StopJson(const Fabric& fabric, const Stop& stop) {
  Json json = {{"guid", stop.node->guid},
               {"name", DisplayName(*stop.node)},
               {"switch", stop.node->IsSwitch()}};
  if (const Port* link = LinkOut(fabric, stop)) json.update(RateJson(*link));
  return With(std::move(json), JSON_OF(stop, lid, in, out));
}

void PrintStops(const Fabric& fabric, const std::vector<Stop>& stops) {
  const auto number = [](std::optional<PortNum> port) {
    return TextTable::Figure{port ? std::to_string(Raw(*port)) : "-"};
  };
  TextTable table({"HOP", "NODE", "GUID", "LID", "IN", "OUT", "RATE OUT"});
  for (const Stop& stop : stops) {
    const Port* link = LinkOut(fabric, stop);
    table.Add(&stop - stops.data(), DisplayName(*stop.node), ToString(stop.node->guid),
              TextTable::Figure{Text(stop.lid)}, number(stop.in), number(stop.out),
              link ? RateOf(*link) : "-");
  }
  table.Print();
}

}  // namespace

Result RunRoute(const Options& options) {
  ASSIGN_OR_RETURN(const RoutedMap loaded, LoadRoutedMap(options));
  const Map& map = loaded.map;
  ASSIGN_OR_RETURN(const EndPort* from, FindEndPort(map.fabric, options.words[0], map.cluster));
  ASSIGN_OR_RETURN(const EndPort* to, FindEndPort(map.fabric, options.words[1], map.cluster));

  const std::uint8_t offset = OffsetOf(*to, options.words[1]);
  const auto [hops, ending] = Trace(map.fabric, map.routing.routes, *from, {to->guid, offset});
  const bool delivered = ending == Ending::kDelivered;
  const std::vector<Stop> stops =
      StopsOf(map.fabric, *from, *to, Lid(Raw(to->lid) + offset), hops, delivered);
  const auto adaptive =
      std::ranges::find_if(stops, [](const Stop& it) { return it.node->adaptive; });
  if (options.json) {
    PrintJson({{"epoch", map.epoch},
               {"tables", loaded.Origin()},
               {"from", from->guid},
               {"to", to->guid},
               {"delivered", delivered},
               {"approximate", adaptive != stops.end()},
               {"ending", ending},
               {"hops", ArrayOf(stops, StopJson, map.fabric)}});
  } else {
    PrintStops(map.fabric, stops);
    if (delivered) {
      PrintStyled(
          {{Style::kGood, "Delivered"}, " over ", Pluralize(stops.size() - 1, "link"), "."});
    } else if (ending == Ending::kUnknown) {
      PrintStyled({{Style::kWarning, "Unknown"},
                   " from there on: that switch's table is missing or incomplete."});
    } else {
      PrintStyled({{Style::kBad, "Not delivered"}, ": ", ToString(ending), "."});
    }
    if (adaptive != stops.end()) {
      PrintStyled({{Style::kWarning, "Approximate"},
                   ": ",
                   DisplayName(*adaptive->node),
                   " may route adaptively, so packets can take other paths from there."});
    }
  }
  return delivered ? ExitCode::kOk : ExitCode::kFinding;
}

}  // namespace mapperd::mapctl
