// Finds GUIDs and LIDs that more than one port uses.

#include "core/doctor/checks.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

constexpr char kNewGuid[] =
    "Give one of them a GUID of its own, with the maker's firmware tool, or unplug it. A cable "
    "that was moved while the fabric was read looks the same, so look again first.";

// Names the port's cable, or the switch for port 0, which has no cable.
std::string LocationOf(const DoctorContext& context, PortId port) {
  return port.port == PortNum{0} ? context.Name(port.node) : context.CableName(port);
}

// Adds a critical finding about two ports that have the same `address`, such as "LID 7".
void AddShared(DoctorContext& context, PortId first, PortId second, const char* kind,
               std::string_view address, const char* next_step) {
  Finding finding{kCritical, kind,
                  fmt::format("{} has {}, as has {}", LocationOf(context, second), address,
                              LocationOf(context, first)),
                  next_step};
  for (const PortId port : {first, second}) {
    if (port.port == PortNum{0}) {
      finding.nodes.push_back(port.node);
    } else {
      finding.cables.push_back(port);
    }
  }
  context.Add(std::move(finding));
}

// Returns the port in the map that has this port GUID, or a port of the node that has this node
// GUID.
std::optional<PortId> HolderOf(const Fabric& fabric, Guid guid) {
  if (const EndPort* end = fabric.FindEndPort(guid)) return end->id;
  const Node* node = fabric.Find(guid);
  if (!node) return std::nullopt;
  const auto port = std::ranges::find_if(node->ports, &Port::LinkIsUp);
  const bool by_cable = !node->IsSwitch() && port != node->ports.end();
  return PortId{guid, static_cast<PortNum>(by_cable ? port - node->ports.begin() : 0)};
}

void AddLeftOut(DoctorContext& context, const Duplicate& duplicate) {
  const std::optional<PortId> holder = HolderOf(context.fabric, duplicate.node);
  const bool is_other = holder && context.fabric.Find(*holder)->peer != duplicate.behind;
  context.Add({.severity = kCritical,
               .kind = "duplicate-guid",
               .summary = fmt::format("the node behind {} has the GUID {}, as has {}",
                                      context.Name(duplicate.behind), ToString(duplicate.node),
                                      is_other ? LocationOf(context, *holder) : "another"),
               .next_step = kNewGuid,
               .nodes = {holder ? holder->node : duplicate.node, duplicate.behind.node}});
}

void CheckPortGuids(DoctorContext& context) {
  for (const Node& node : context.fabric.nodes()) {
    for (std::size_t number = 0; !node.absent_since && number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      const PortId id{node.guid, static_cast<PortNum>(number)};
      if (node.IsSwitch() ? number > 0 : !port.LinkIsUp()) continue;
      const EndPort* kept = context.fabric.FindEndPort(port.guid);
      if (!kept || kept->id == id) continue;
      AddShared(context, kept->id, id, "duplicate-guid", "the port GUID " + ToString(port.guid),
                kNewGuid);
    }
  }
}

void CheckLids(DoctorContext& context) {
  absl::flat_hash_map<int, PortId> holders;
  for (const EndPort& end : context.fabric.end_ports()) {
    if (!end.present || !IsUnicast(end.lid)) continue;
    for (int lid = Raw(end.lid); lid < Raw(end.lid) + (1 << end.lmc); ++lid) {
      const auto [holder, is_new] = holders.try_emplace(lid, end.id);
      if (is_new) continue;
      AddShared(context, holder->second, end.id, "duplicate-lid", fmt::format("LID {}", lid),
                "Have the subnet manager sweep (`kill -HUP` for OpenSM), and read its log.");
      break;
    }
  }
}

}  // namespace

void CheckAddresses(DoctorContext& context) {
  const Evidence& evidence = context.evidence;
  for (const Duplicate& duplicate :
       evidence.health.ok() ? evidence.health->duplicates : evidence.duplicates) {
    AddLeftOut(context, duplicate);
  }
  CheckPortGuids(context);
  CheckLids(context);
}

}  // namespace mapperd::doctor
