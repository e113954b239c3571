// Routes with a credit loop on one lane.
#pragma once

#include "core/fabric/map.h"
#include "tests/support/ring.h"

namespace mapperd::test {

// A daemon's map of a ring in which every route goes the shorter way round. `size` must be odd.
inline Map RingWithShortestRoutes(int size) {
  Map map{.epoch = Epoch{1}, .fabric = RingOfSwitches(size), .knows_virtual_ports = true};
  Routes& routes = map.routing.routes = Align({}, map.fabric);
  for (std::size_t i = 0; i < routes.columns.size(); ++i) {
    const EndPort& end = *map.fabric.FindEndPort(routes.destinations[i].port);
    Entries entries(size, end.switch_port);
    for (int ahead = 1; ahead < size; ++ahead) {
      entries[(*end.row + ahead) % size] = ahead <= size / 2 ? PortNum{3} : PortNum{2};
    }
    routes.columns[i] = MakeColumn(std::move(entries));
  }
  return map;
}

}  // namespace mapperd::test
