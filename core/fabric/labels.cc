#include "core/fabric/labels.h"

#include "core/fabric/hosts.h"
#include "core/util/printable.h"

namespace mapperd {
namespace {

std::string ShortLabel(const Node& node) {
  if (node.IsSwitch()) {
    const std::string given = GivenName(node);
    return given.empty() ? DisplayName(node) : Printable(given);
  }
  const NameClaim claim = ClaimOf(node);
  if (claim.source == NameSource::kGuid && !node.description.empty()) {
    return fmt::format("{} ({})", DisplayName(node), ToString(node.guid));
  }
  return claim.device.empty() ? claim.host : claim.host + ' ' + claim.device;
}

}  // namespace

std::string ManagedName(const std::string& description) {
  if (!description.starts_with("MF0;")) return "";
  return description.substr(4, description.rfind(':') - 4);
}

std::string GivenName(const Node& a_switch) {
  const std::string& text = a_switch.description;
  if (!a_switch.mapped_name.empty()) return a_switch.mapped_name;
  if (std::string managed = ManagedName(text); !managed.empty()) return managed;
  return text.find(' ') == std::string::npos ? text : "";
}

absl::flat_hash_map<Guid, std::string> LabelsOf(const Fabric& fabric) {
  absl::flat_hash_map<Guid, std::string> labels;
  absl::flat_hash_map<std::string, int> uses;
  for (const Node& node : fabric.nodes()) ++uses[labels[node.guid] = ShortLabel(node)];
  for (auto& [guid, label] : labels) {
    if (uses[label] == 1) continue;
    // The modules of a director switch share a name, and differ in the rest of their descriptions.
    const Node& node = *fabric.Find(guid);
    label = fmt::format("{} ({})", node.IsSwitch() ? DisplayName(node) : label, ToString(guid));
  }
  return labels;
}

}  // namespace mapperd
