// What the subnet manager (SM) puts in a PathRecord besides the route: the P_Key, the SL and so on.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

struct PathRules {
  Guid manager{};  // The port GUID of the master SM that reported these rules.
  std::uint64_t subnet_prefix = 0;
  std::uint8_t packet_life = 0;  // PacketLifeTime: 4.096 µs times 2 to this power.
  // QoS, an OpenSM quirk or a rate limit is on, so only the SA knows a path's SL, MTU and rate.
  bool needs_sa_query = false;
  std::map<PKey, std::uint8_t> service_levels;  // Each partition's SL, by P_Key & 0x7fff.
  // Maps each distinct P_Key table to the ports that have it, ascending. A table's keys are in the
  // order in which the SA tries them.
  std::map<std::vector<PKey>, std::vector<Guid>> members;

  friend bool operator==(const PathRules&, const PathRules&) = default;
};

// The rules for the next map. `known` are those of the previous map, and `reported` is the master's
// latest report, or null. A report covers only present ports. Ports that `fabric` remembers keep
// their P_Key tables, so that a reboot changes nothing. Rules are dropped when another SM becomes
// master.
OptionalPathRules NextRules(const OptionalPathRules& known, const PathRules* reported,
                            const Fabric& fabric);

}  // namespace mapperd
