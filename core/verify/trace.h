// Traces one packet through the LFTs, hop by hop.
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
  kWrongPort,  // The entry leads to another end port, perhaps the switch's own.
  kLoop,       // The entry leads to a switch that the packet has already passed.
  kUnknown,    // The entry is blank, in an LFT that could not be read completely.
};
std::string_view ToString(Ending ending);  // "delivered", "no entry", "dead link", ...

struct Hop {
  Guid node{};
  PortNum in{};   // 0 at a switch that is itself the sender.
  PortNum out{};  // The switch's entry, whatever it holds.

  friend bool operator==(const Hop&, const Hop&) = default;
};

struct Route {
  // Empty if the packet meets no switch. The sender is then absent (kDeadLink), or is the
  // destination, or is cabled straight to another adapter.
  std::vector<Hop> hops;
  Ending ending = Ending::kDelivered;

  friend bool operator==(const Route&, const Route&) = default;
};

// `routes` must be aligned with `fabric`. A destination that `routes` lacks gives kNoEntry.
Route Trace(const Fabric& fabric, const Routes& routes, const EndPort& from, Destination to);

}  // namespace mapperd
