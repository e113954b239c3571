// Follows the OpenSMs on this node that leave their routes to mapperd, but manage another subnet
// than the map's. mapperd cannot route such a subnet, so the hand-over is refused there. Pure.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/fabric/problem.h"
#include "core/install/plugin_state.h"
#include "core/tree/messages.h"

namespace mapperd::install {

class OtherSubnets {
 public:
  // A new plug-in is not judged for `grace`, since the map may have yet to gain its port.
  explicit OtherSubnets(Instant::duration grace) : grace_(grace) {}

  struct Verdict {
    std::vector<Problem> problems;
    std::vector<PluginId> to_refuse;  // Each plug-in is named only once.
    Instant recheck_at = tree::kNoTime;
  };
  // `map` may be null. `is_current` is false for a map that is only followed, and so may be old.
  Verdict Update(std::span<const PluginState> plugins, const Map* map, bool is_current,
                 Instant now);

 private:
  struct Subnet {
    Instant judged_from;
    bool is_refused = false;
  };

  Instant::duration grace_;
  std::map<PluginId, Subnet> subnets_;
};

}  // namespace mapperd::install
