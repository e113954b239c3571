#include "core/fabric/reboots.h"

#include "core/fabric/host_report.h"

namespace mapperd {

std::optional<Fabric> WithoutPastBoots(const Fabric& before, const Fabric& after) {
  absl::flat_hash_map<Reported, Reported> doubted;
  for (const Node& node : before.nodes()) {
    if (!node.absent_since || !node.reported.host || node.reported.host->incarnation == 0) continue;
    const Node* now = after.Find(node.guid);
    if (!now || now->absent_since) continue;
    HostReport report = *node.reported.host;
    report.incarnation = 0;
    doubted[node.reported] = {std::make_shared<const HostReport>(std::move(report))};
  }
  if (doubted.empty()) return std::nullopt;
  // A host with another adapter that stayed has not rebooted.
  for (const Node& node : before.nodes()) {
    if (!node.absent_since && node.reported.host) doubted.erase(node.reported);
  }
  std::vector<Node> nodes(after.nodes().begin(), after.nodes().end());
  for (Node& node : nodes) {
    if (const auto found = doubted.find(node.reported); found != doubted.end()) {
      node.reported = found->second;
    }
  }
  return Fabric(std::move(nodes), {after.managers().begin(), after.managers().end()});
}

}  // namespace mapperd
