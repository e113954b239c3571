#include "core/fabric/host_report.h"

namespace mapperd {
namespace {

// An agent that starts before its port is Active knows no P_Keys and no subnet prefix yet. Such a
// port keeps its previous values, so that a reboot does not change them twice.
AgentReport Completed(const Fabric& fabric, const std::shared_ptr<const HostReport>& host) {
  std::shared_ptr<HostReport> completed;
  for (std::size_t i = 0; i < host->ports.size(); ++i) {
    const HostReport::Port& port = host->ports[i];
    const EndPort* end = port.subnet_prefix == 0 ? fabric.FindEndPort(port.guid) : nullptr;
    const HostReport* last = end ? fabric.Find(end->id.node)->reported.host.get() : nullptr;
    if (!last) continue;
    const auto before = std::ranges::find(last->ports, port.guid, &HostReport::Port::guid);
    if (before == last->ports.end() || before->subnet_prefix == 0) continue;
    if (!completed) completed = std::make_shared<HostReport>(*host);
    completed->ports[i].subnet_prefix = before->subnet_prefix;
    completed->ports[i].keys = before->keys;
  }
  return {completed ? completed : host};
}

}  // namespace

std::optional<Fabric> WithReports(const Fabric& fabric,
                                  std::span<const std::shared_ptr<const HostReport>> reports) {
  std::vector<bool> confirmed(fabric.nodes().size());
  absl::flat_hash_map<std::size_t, AgentReport>
      updates;  // Keyed by the adapter's index in nodes().
  for (const std::shared_ptr<const HostReport>& host : reports) {
    const AgentReport report = Completed(fabric, host);
    for (const HostReport::Port& port : host->ports) {
      const EndPort* end = fabric.FindEndPort(port.guid);
      if (!end || end->role != EndPort::Role::kHost) continue;
      const Node* adapter = fabric.Find(end->id.node);
      const std::size_t index = adapter - fabric.nodes().data();
      if (adapter->reported == report) {
        confirmed[index] = true;
      } else {
        updates.try_emplace(index, report);
      }
    }
  }
  absl::erase_if(updates, [&](const auto& update) -> bool { return confirmed[update.first]; });
  if (updates.empty()) return std::nullopt;
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (const auto& [index, report] : updates) nodes[index].reported = report;
  return Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

std::optional<Fabric> WithoutStaleIncarnations(const Fabric& before, const Fabric& after) {
  absl::flat_hash_map<AgentReport, AgentReport> cleared;
  for (const Node& node : before.nodes()) {
    if (!node.absent_since || !node.reported.host || node.reported.host->incarnation == 0) continue;
    const Node* now = after.Find(node.guid);
    if (!now || now->absent_since) continue;
    HostReport report = *node.reported.host;
    report.incarnation = 0;
    cleared[node.reported] = {std::make_shared<const HostReport>(std::move(report))};
  }
  if (cleared.empty()) return std::nullopt;
  // A host with another adapter that stayed has not rebooted.
  for (const Node& node : before.nodes()) {
    if (!node.absent_since && node.reported.host) cleared.erase(node.reported);
  }
  std::vector<Node> nodes(after.nodes().begin(), after.nodes().end());
  for (Node& node : nodes) {
    if (const auto found = cleared.find(node.reported); found != cleared.end()) {
      node.reported = found->second;
    }
  }
  return Fabric(std::move(nodes), {after.managers().begin(), after.managers().end()});
}

}  // namespace mapperd
