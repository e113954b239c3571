#include "tools/mapctl/describe.h"

#include <cmath>

#include "core/util/counting.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {

Json ToJson(const Fabric& fabric, PortId port) {
  return {{"guid", port.node}, {"name", DisplayName(fabric, port.node)}, {"port", Raw(port.port)}};
}

Json ToJson(const FabricCounts& counts) {
  return {{"switches", counts.switches}, {"adapters", counts.adapters}, {"links", counts.links}};
}

Json ToJson(const Disturbance& routes) {
  return Json{{"broken", routes.broken}, {"moved", routes.moved}, {"excess", routes.excess}};
}

Json ToJson(const Pairs& pairs) {
  return {{"connected", pairs.connected},
          {"unreachable", pairs.unreachable},
          {"unknown", pairs.unknown}};
}

Json ToJson(const Balance& balance) {
  return {{"random", balance.random}, {"shift", balance.shift}};
}

Json ToJson(Lid lid) { return IsUnicast(lid) ? Json(Raw(lid)) : Json(); }

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string Text(const FabricCounts& counts) {
  return fmt::format("{}, {}, {}", Counted(counts.switches, "switch", "switches"),
                     Counted(counts.adapters, "adapter"), Counted(counts.links, "link"));
}

std::string Text(const Disturbance& routes) {
  return fmt::format("{} broken, {} moved", Counted(routes.broken, "route"), Grouped(routes.moved));
}

std::string Text(const Pairs& hosts) {
  return fmt::format("{} of {} pairs of hosts delivered{}",
                     Grouped(hosts.connected - hosts.unreachable - hosts.unknown),
                     Grouped(hosts.connected),
                     hosts.unknown > 0 ? ", " + Grouped(hosts.unknown) + " unknown" : "");
}

std::string Text(const Balance& balance) {
  return fmt::format("{:.3f} random, {:.3f} shift", balance.random, balance.shift);
}

std::string RateOf(const Port& port) {
  const std::uint32_t rate = MegabitsPerSecond(port);
  if (rate == 0) return "unknown";
  return fmt::format("{}x {}, {:.4g} Gb/s", port.lanes, ToString(port.speed),
                     std::round(rate / 100.0) / 10);
}

std::string Text(Lid lid) { return IsUnicast(lid) ? std::to_string(Raw(lid)) : "none"; }

const Port& SlowerEnd(const Fabric& fabric, PortId port) {
  const Port& near = *fabric.Find(port);
  const Port& far = *fabric.Find(*near.peer);
  const std::uint32_t here = MegabitsPerSecond(near);
  const std::uint32_t there = MegabitsPerSecond(far);
  return there != 0 && (here == 0 || there < here) ? far : near;
}

void AddRate(const Port& port, Json& json) {
  json["lanes"] = port.lanes;
  json["speed"] = ToString(port.speed);
  json["gbps"] = MegabitsPerSecond(port) / 1000.0;
}

}  // namespace mapperd::mapctl
