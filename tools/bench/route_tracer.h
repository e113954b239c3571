// Follows routes through the LFTs that the switches of a simulator hold, whichever engine wrote
// them.
#pragma once

#include <map>
#include <vector>

#include "tools/sim/simulator.h"

namespace mapperd::test {

// Reads each switch's LFT once, when it is first needed.
class RouteTracer {
 public:
  RouteTracer(const Fabric& fabric, Simulator& simulator)
      : fabric_(fabric), simulator_(simulator) {}

  // The switch ports by which the route leaves on its links between switches, in order.
  std::vector<PortId> Trace(const EndPort& from, const EndPort& to);
  PortNum ExitPort(const Node& node, Lid lid);

 private:
  const Fabric& fabric_;
  Simulator& simulator_;
  std::map<Guid, std::map<Lid, PortNum>> tables_;
};

}  // namespace mapperd::test
