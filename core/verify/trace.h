// One packet's way through the tables, hop by hop.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"

namespace mapperd {

// What the last hop did with the packet.
enum class Ending : std::uint8_t {
  kDelivered,
  kNoEntry,
  kDeadLink,   // The port is down, has no cable, or does not exist.
  kWrongPort,  // It leads to an end port, perhaps the switch's own, that is not the destination.
  kLoop,       // It leads to a switch that the packet has been through.
  kUnknown,    // The entry is blank, in a table that could not be read whole.
};
std::string_view ToString(Ending ending);  // "delivered", "no entry", "dead link", ...

struct Hop {
  Guid node{};
  PortNum in{};   // 0 at a switch that is itself the sender.
  PortNum out{};  // The switch's entry, whatever it holds.

  friend bool operator==(const Hop&, const Hop&) = default;
};

struct Route {
  // Empty if the packet meets no switch: the sender is absent (kDeadLink), is the destination, or
  // is cabled straight to another adapter.
  std::vector<Hop> hops;
  Ending ending = Ending::kDelivered;

  friend bool operator==(const Route&, const Route&) = default;
};

// `routes` must be aligned with `fabric`. No switch has an entry for a destination that they lack.
Route Trace(const Fabric& fabric, const Routes& routes, const EndPort& from, Destination to);

}  // namespace mapperd
