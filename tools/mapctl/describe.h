// How several commands show the same things.
#pragma once

#include <string>

#include "core/fabric/map.h"
#include "core/verify/balance.h"
#include "core/verify/report.h"
#include "tools/mapctl/json.h"

namespace mapperd::mapctl {

Json ToJson(const Fabric& fabric, PortId port);  // "guid" and "name" are the node's.
Json ToJson(const FabricCounts& census);
Json ToJson(const Disturbance& routes);
Json ToJson(const Pairs& pairs);
Json ToJson(const Balance& balance);
Json ToJson(Lid lid);                      // Null if none is assigned.
Json TextOrNull(const std::string& text);  // Null if it is empty.

std::string Text(const FabricCounts& census);  // "54 switches, 648 adapters, 1,296 links".
std::string Text(const Disturbance& routes);   // "36 routes moved, 36 had to".
std::string Text(const Pairs& hosts);          // "56 of 56 pairs of hosts delivered".
std::string Text(const Balance& balance);      // "0.597 random, 1.000 shift".
std::string RateOf(const Port& port);          // "4x HDR, 200 Gb/s".
std::string Text(Lid lid);                     // "17", or "none".

// Of the two ends of the cable in `port`, which may disagree, the one that reports the lower rate.
const Port& SlowerEnd(const Fabric& fabric, PortId port);
// Adds "lanes", "speed" and "gbps".
void AddRate(const Port& port, Json& json);

}  // namespace mapperd::mapctl
