// Turns a map into the hosts file and the states file of map_layout.h.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::layout {

// Records where a hosts file keeps each end port. The index stays valid for as long as the file
// does.
struct HostsIndex {
  std::vector<EndPort> ends;
  std::vector<std::uint32_t> port_indexes;  // For each of `ends`, its index in the file.
  std::vector<Guid> reporters;  // For each host, the adapter with its agent's report, or 0.
  OptionalPathRules paths;
  // Whether two hosts claim the same name, and whether two ports claim the same LID. The claimant
  // that is present wins, so the file then depends on which nodes are present.
  bool has_name_conflicts = false, has_lid_conflicts = false;

  // Whether the hosts file can be kept for `map`. The caller guarantees that since the previous map
  // only the `changed` nodes differ, and only in port states, presence and incarnations.
  bool IsValidFor(const Map& map, std::span<const Node* const> changed) const;
};

// Returns the bytes of the hosts file, and fills in `index`.
std::string HostsImage(const Map& map, HostsIndex& index);

// Updates the entries of `states` for the end ports of `node`. `states` is in the order of the
// hosts file.
void SetStates(const Fabric& fabric, const Node& node, const HostsIndex& index,
               std::vector<std::uint8_t>& states);
std::string StatesImage(const Map& map, const HostsIndex& index,
                        const std::vector<std::uint8_t>& states);

}  // namespace mapperd::layout
