#include "core/fabric/host_report.h"

namespace mapperd {
namespace {

// An agent that starts before its port is Active knows no P_Keys and no prefix yet. The port keeps
// those that it had, so that a reboot does not change them twice.
Reported Completed(const Fabric& fabric, const std::shared_ptr<const HostReport>& host) {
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
  absl::flat_hash_map<std::size_t, Reported> offers;  // By the adapter's place among the nodes.
  for (const std::shared_ptr<const HostReport>& host : reports) {
    const Reported report = Completed(fabric, host);
    for (const HostReport::Port& port : host->ports) {
      const EndPort* end = fabric.FindEndPort(port.guid);
      if (!end || end->role != EndPort::Role::kHost) continue;
      const Node* adapter = fabric.Find(end->id.node);
      const std::size_t index = adapter - fabric.nodes().data();
      if (adapter->reported == report) {
        confirmed[index] = true;
      } else {
        offers.try_emplace(index, report);
      }
    }
  }
  absl::erase_if(offers, [&](const auto& offer) -> bool { return confirmed[offer.first]; });
  if (offers.empty()) return std::nullopt;
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (const auto& [index, report] : offers) nodes[index].reported = report;
  return Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

}  // namespace mapperd
