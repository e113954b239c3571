#include "mapperd/fabric/host_report.h"

namespace mapperd {

std::optional<Fabric> WithReports(const Fabric& fabric,
                                  std::span<const std::shared_ptr<const HostReport>> reports) {
  std::vector<bool> confirmed(fabric.nodes().size());
  absl::flat_hash_map<std::size_t, Reported> offers;  // By the adapter's place among the nodes.
  for (const std::shared_ptr<const HostReport>& host : reports) {
    const Reported report{host};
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
