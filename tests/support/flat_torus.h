// A torus of two dimensions, which keeps cycles of cables after a cut.
#pragma once

#include <vector>

#include "core/fabric/generate.h"
#include "fmt/core.h"

namespace mapperd::test {

// Has one host on port 1 of each switch. One row makes a ring.
inline Fabric FlatTorus(int rows, int columns) {
  FabricBuilder builder;
  std::vector<Guid> switches;
  for (int number = 1; number <= rows * columns; ++number) {
    switches.push_back(builder.AddSwitch(fmt::format("switch{}", number), 5));
    builder.Connect(switches.back(), builder.AddHost(fmt::format("node{}", number)));
  }
  for (int i = 0; i < rows * columns; ++i) {
    builder.Connect(switches[i], switches[i - i % columns + (i + 1) % columns]);
    if (rows > 1) builder.Connect(switches[i], switches[(i + columns) % (rows * columns)]);
  }
  return builder.Build();
}

}  // namespace mapperd::test
