// What the subnet manager puts in a path besides its route: the partition, the SL and the like.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

struct PathRules {
  Guid manager{};  // The port of the master whose rules these are.
  std::uint64_t subnet_prefix = 0;
  std::uint8_t packet_life = 0;  // 4.096 µs times 2 to this power.
  // QoS, a quirk or a limit on rates is on, so only the SA knows a path's SL, MTU and rate.
  bool is_tailored = false;
  std::map<PKey, std::uint8_t> service_levels;  // Of each partition, by its limited key.
  // For each P_Key table, in the order in which the SA tries its keys: the ports that have it,
  // ascending.
  std::map<std::vector<PKey>, std::vector<Guid>> members;

  friend bool operator==(const PathRules&, const PathRules&) = default;
};

// The rules for the map that follows one with `known`. `told` is the master's latest word, if any,
// which covers only present ports: those that `fabric` remembers keep their tables, so that a
// reboot changes nothing. Rules lapse when another manager becomes master.
KnownRules NextRules(const KnownRules& known, const PathRules* told, const Fabric& fabric);

}  // namespace mapperd
