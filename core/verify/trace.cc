#include "core/verify/trace.h"

#include <algorithm>
#include <array>

namespace mapperd {

std::string_view ToString(Ending ending) {
  constexpr std::array kNames = {"delivered",  "no entry", "dead link",
                                 "wrong port", "loop",     "unknown"};
  return kNames[Raw(ending)];
}

Route Trace(const Fabric& fabric, const Routes& routes, const EndPort& from, Destination to) {
  if (!from.present) return {.ending = Ending::kDeadLink};
  if (from.guid == to.port) return {};

  Route route;
  const auto end = [&](Ending ending) {
    route.ending = ending;
    return std::move(route);
  };
  const auto arrive = [&](PortId port) {
    return end(fabric.Find(port)->guid == to.port ? Ending::kDelivered : Ending::kWrongPort);
  };
  const auto column = routes.IndexOf(to);
  std::vector<bool> visited(fabric.switches().size());
  PortId in = from.role == EndPort::Role::kSwitch ? from.id : *fabric.Find(from.id)->peer;
  while (const auto row = fabric.RowOf(in.node)) {
    if (visited[*row]) return end(Ending::kLoop);
    visited[*row] = true;
    const PortId out = {in.node, column ? (*routes.columns[*column])[*row] : kNoRoute};
    route.hops.push_back({in.node, in.port, out.port});
    if (out.port == kNoRoute) {
      const bool unread = std::ranges::binary_search(routes.unread, in.node);
      return end(unread ? Ending::kUnknown : Ending::kNoEntry);
    }
    if (out.port == PortNum{0}) return arrive(out);
    const Port* port = fabric.Find(out);
    if (!port || !port->LinkIsUp()) return end(Ending::kDeadLink);
    in = *port->peer;
  }
  return arrive(in);
}

}  // namespace mapperd
