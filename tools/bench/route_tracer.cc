#include "tools/bench/route_tracer.h"

#include "tools/sim/site.h"

namespace mapperd::test {

std::vector<PortId> RouteTracer::Trace(const EndPort& from, const EndPort& to) {
  std::vector<PortId> exits;
  for (const Node* node = &fabric_.SwitchAt(*from.row); node != &fabric_.SwitchAt(*to.row);) {
    exits.push_back({node->guid, ExitPort(*node, to.lid)});
    node = fabric_.Find(fabric_.Find(exits.back())->peer.value().node);
  }
  return exits;
}

// ibroute prints a line for each entry, such as "0x0001 005".
PortNum RouteTracer::ExitPort(const Node& node, Lid lid) {
  std::map<Lid, PortNum>& table = tables_[node.guid];
  if (table.empty()) {
    const std::string text = Must(OutputOf(Must(
        simulator_.At(HostOf(fabric_), {"ibroute", "-n", std::to_string(Raw(node.ports[0].lid))},
                      Program::kInstrument))));
    for (auto at = text.find("\n0x"); at != std::string::npos; at = text.find("\n0x", at + 1)) {
      char* rest = nullptr;
      const auto entry = static_cast<Lid>(std::strtol(&text[at + 1], &rest, 16));
      table[entry] = static_cast<PortNum>(std::strtol(rest, nullptr, 10));
    }
  }
  return table.at(lid);
}

}  // namespace mapperd::test
