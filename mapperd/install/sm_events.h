// What the installer learns beside the master OpenSM, for whoever makes the maps.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "core/fabric/map.h"
#include "mapperd/opensm/protocol/address.h"

namespace mapperd {

// What the switches hold, as a new master or a new connection to one found them. Nothing is
// installed until a map has been weighed against it.
struct LftSnapshot {
  std::uint64_t id = 0;
  Routes routes;
};

struct SmEvents {
  std::set<Guid> trapped;  // Port GUIDs of switches that have reported a link's change.
  std::set<Guid> suspect;  // Node GUIDs of switches that are worth a look.
  std::set<Guid> doubted;  // Port GUIDs of hosts whose agents see them otherwise.
  std::optional<std::uint64_t> waiting_sweep;  // To be released once those are dealt with.
  std::optional<bool> sweeping;
  std::optional<std::vector<opensm::Address>> addresses;  // Of present ports, after a sweep.
  std::optional<LftSnapshot> holding;
  std::shared_ptr<const PathRules> rules;  // For present ports.

  bool IsUrgent() const { return !trapped.empty() || !suspect.empty() || waiting_sweep; }

  void Merge(SmEvents later) {
    trapped.merge(later.trapped);
    suspect.merge(later.suspect);
    doubted.merge(later.doubted);
    if (later.waiting_sweep) waiting_sweep = later.waiting_sweep;
    if (later.sweeping) sweeping = later.sweeping;
    if (later.addresses) addresses = std::move(later.addresses);
    if (later.holding) holding = std::move(later.holding);
    if (later.rules) rules = std::move(later.rules);
  }
};

}  // namespace mapperd
