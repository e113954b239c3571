// A ring of switches, the smallest fabric whose shortest routes have a credit loop.
#pragma once

#include <vector>

#include "core/fabric/generate.h"
#include "fmt/core.h"

namespace mapperd::test {

// switch1, switch2, ... have node1, node2, ... on port 1. Port 2 leads to the next switch, and port
// 3 to the previous one.
inline Fabric RingOfSwitches(int size) {
  FabricBuilder builder;
  std::vector<Guid> ring;
  for (int i = 1; i <= size; ++i) {
    ring.push_back(builder.AddSwitch(fmt::format("switch{}", i), 4));
    builder.Connect(ring.back(), builder.AddHost(fmt::format("node{}", i)));
  }
  for (int i = 0; i < size; ++i) {
    builder.Connect({ring[i], PortNum{2}}, {ring[(i + 1) % size], PortNum{3}});
  }
  return builder.Build();
}

}  // namespace mapperd::test
