// Lets a new switch take the place of the switch that it replaces. The map is rewritten as if the
// old switch had had the new GUIDs all along, so the replacement is then handled like a reboot.
// Every function is pure.
#pragma once

#include <map>

#include "core/fabric/map.h"

namespace mapperd {

struct ReplacingSwitch {
  Guid node{};
  Guid port{};  // The GUID of port 0.
};
using Replacements = std::map<Guid, ReplacingSwitch>;  // By the node GUID of the old switch.

// A switch that only `now` has replaces one that only `known` has, if most of its cables to known
// nodes end in the ports that led to the old switch. Unlike CompareCabling(), this goes by cables
// that `known` only remembers, and one cable is enough: the first link of a new switch is routed
// before its others have trained. It costs one look-up for each switch if none is new.
Replacements FindReplacedSwitches(const Fabric& known, const Fabric& now);

Fabric WithReplacements(const Fabric& fabric, const Replacements& replacements);
// `fabric` has the old switches.
Policy WithReplacements(const Policy& policy, const Fabric& fabric,
                        const Replacements& replacements);
// Each new switch gets the old one's cables, entries, homes, places in the orders, and drains.
Map WithReplacements(const Map& map, const Replacements& replacements);

}  // namespace mapperd
