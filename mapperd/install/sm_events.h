// What the master OpenSM has reported since the coordinator last looked, and where else to probe.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "core/fabric/map.h"
#include "core/install/install_request.h"
#include "mapperd/opensm/protocol/address.h"

namespace mapperd {

struct SmEvents {
  std::set<Guid> trapping_switches;  // Port GUIDs of switches that have reported a link's change.
  std::set<Guid> suspect;            // Node GUIDs of other switches to probe.
  std::set<Guid> disputed_ports;     // Port GUIDs whose agents disagree with the map.
  std::optional<std::uint64_t> waiting_sweep;  // The sweep that waits for these faults' repair.
  std::optional<bool> sweeping;
  std::optional<std::vector<opensm::Address>> addresses;  // Of present ports, after a sweep.
  std::optional<LftSnapshot> snapshot;
  std::shared_ptr<const PathRules> rules;  // For present ports.
  // All the ports that OpenSM now marks as unhealthy. It replaces the previous set.
  std::optional<std::set<PortId>> unhealthy_ports;

  bool IsUrgent() const { return !trapping_switches.empty() || !suspect.empty() || waiting_sweep; }

  void Merge(SmEvents later) {
    trapping_switches.merge(later.trapping_switches);
    suspect.merge(later.suspect);
    disputed_ports.merge(later.disputed_ports);
    if (later.waiting_sweep) waiting_sweep = later.waiting_sweep;
    if (later.sweeping) sweeping = later.sweeping;
    if (later.addresses) addresses = std::move(later.addresses);
    if (later.snapshot) snapshot = std::move(later.snapshot);
    if (later.rules) rules = std::move(later.rules);
    if (later.unhealthy_ports) unhealthy_ports = std::move(later.unhealthy_ports);
  }
};

}  // namespace mapperd
