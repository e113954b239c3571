#include "core/doctor/checks.h"

#include "absl/time/time.h"
#include "core/fabric/labels.h"
#include "fmt/format.h"

namespace mapperd::doctor {

DoctorContext::DoctorContext(const Map& examined, const Evidence& known, ParallelFor parallel_for)
    : map(examined),
      fabric(examined.fabric),
      evidence(known),
      parallel(parallel_for),
      graph(fabric),
      hosts(HostsOf(fabric)),
      labels_(LabelsOf(fabric)) {
  for (const Node& node : fabric.nodes()) {
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const PortId end{node.guid, static_cast<PortNum>(number)};
      const std::optional<PortId>& peer = node.ports[number].peer;
      if (peer &&
          std::pair(node.IsSwitch(), end) < std::pair(fabric.Find(peer->node)->IsSwitch(), *peer)) {
        cables.push_back(end);
      }
    }
  }
}

std::string DoctorContext::Name(Guid node) const {
  const auto label = labels_.find(node);
  return label != labels_.end() ? label->second : ToString(node);
}

std::string DoctorContext::Name(PortId port) const {
  return fmt::format("{} port {}", Name(port.node), Raw(port.port));
}

std::string DoctorContext::CableName(PortId end) const {
  const Port* port = fabric.Find(end);
  return port && port->peer ? Name(end) + " - " + Name(*port->peer) : Name(end);
}

const EndPort* DoctorContext::AdapterAt(PortId end) const {
  return fabric.RowOf(end.node) ? nullptr : fabric.FindEndPort(fabric.Find(end)->guid);
}

void DoctorContext::Add(Finding finding) {
  std::erase_if(finding.cables, [&](PortId end) {
    const Port* port = fabric.Find(end);
    return !port || !port->peer;
  });
  std::erase_if(finding.nodes, [&](Guid node) { return !fabric.Find(node); });
  finding.summary = Printable(finding.summary);
  diagnosis.findings.push_back(std::move(finding));
}

void DoctorContext::Skip(std::string check, std::string_view reason) {
  diagnosis.unchecked.push_back({std::move(check), Printable(reason)});
}

std::string Utc(Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC",
                          absl::FromUnixMillis(time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

}  // namespace mapperd::doctor
