// Traffic from several hosts of a site to all its hosts, judged against a map.
#pragma once

#include <memory>
#include <vector>

#include "core/fabric/map.h"
#include "tools/sim/traffic.h"

namespace mapperd::test {

class Jobs {
 public:
  // `sources` are adapters, by node GUID. The targets are `map`'s present host ports.
  Jobs(Simulator& simulator, const Map& map, const std::vector<Guid>& sources,
       const TrafficOptions& options = {.probes_per_second = 2000});

  struct Tally {
    std::uint64_t sent = 0;
    std::uint64_t lost = 0;
    // Lost probes whose route and return route both avoided the fault.
    std::uint64_t lost_unharmed = 0;
  };
  // Lets a whole round pass, and returns the counts since the last call. `before` held the routes
  // when the fault came, and `faulty` is its fabric with the fault.
  Tally Take(const Map& before, const Fabric& faulty);
  Tally Take();  // For when nothing broke.

 private:
  Tally Take(const std::function<bool(Guid from, Guid to)>& is_unharmed);

  std::vector<Guid> targets_;  // Port GUIDs.
  std::vector<std::pair<Guid, std::unique_ptr<Traffic>>> senders_;
};

}  // namespace mapperd::test
