// How the daemon and the plug-in address end ports and switches.
#pragma once

#include "core/fabric/paths.h"

namespace mapperd::opensm {

// The LIDs of one end port.
struct Address {
  Guid port{};
  Lid lid{};
  std::uint8_t lmc = 0;

  friend auto operator<=>(const Address&, const Address&) = default;
};

// How to reach one switch, and which of its LFT blocks to read back before the wave is written.
struct SwitchPath {
  DirectedRoute route;
  bool is_live = false;  // The switch has an Active link, so its table may be in use.
  std::vector<int> suspect_blocks;
  std::vector<PortNum> unlinked_ports;  // Those that have no link in the map.
};
using SwitchPaths = absl::flat_hash_map<Guid, SwitchPath>;

}  // namespace mapperd::opensm
