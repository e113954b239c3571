// A torus of two dimensions, which keeps cycles of cables after a cut.
#pragma once

#include <vector>

#include "core/fabric/generate.h"
#include "fmt/core.h"

namespace mapperd::test {

// Has `side` times `side` switches, with one host on port 1 of each.
inline Fabric FlatTorus(int side) {
  FabricBuilder builder;
  std::vector<Guid> switches;
  for (int number = 1; number <= side * side; ++number) {
    switches.push_back(builder.AddSwitch(fmt::format("switch{}", number), 5));
    builder.Connect(switches.back(), builder.AddHost(fmt::format("node{}", number)));
  }
  for (int i = 0; i < side * side; ++i) {
    builder.Connect(switches[i], switches[i / side * side + (i + 1) % side]);
    builder.Connect(switches[i], switches[(i + side) % (side * side)]);
  }
  return builder.Build();
}

}  // namespace mapperd::test
