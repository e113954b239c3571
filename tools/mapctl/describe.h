// The text and JSON forms of values that several commands print.
#pragma once

#include <string>

#include "core/fabric/map.h"
#include "core/verify/balance.h"
#include "core/verify/report.h"
#include "tools/mapctl/json.h"

namespace mapperd::mapctl {

Json ToJson(const Fabric& fabric, PortId port);  // The node's "guid" and "name", and "port".
Json ToJson(const FabricCounts& counts);
Json ToJson(const Disturbance& routes);
Json ToJson(const Pairs& pairs);
Json ToJson(const Balance& balance);
Json ToJson(Lid lid);                      // Null if none is assigned.
Json TextOrNull(const std::string& text);  // Null if it is empty.

std::string Text(const FabricCounts& counts);  // "54 switches, 648 adapters, 1,296 links".
std::string Text(const Disturbance& routes);   // "36 routes broken, 36 moved".
std::string Text(const Pairs& hosts);          // "56 of 56 pairs of hosts delivered".
std::string Text(const Balance& balance);      // "0.597 random, 1.000 shift".
std::string RateOf(const Port& port);          // "4x HDR, 200 Gb/s".
std::string Text(Lid lid);                     // "17", or "none".

// The two ends of a cable may report different rates. Returns the slower end of the cable in
// `port`.
const Port& SlowerEnd(const Fabric& fabric, PortId port);
// Adds "lanes", "speed" and "gbps".
void AddRate(const Port& port, Json& json);

}  // namespace mapperd::mapctl
