// Where each switch and adapter stands in the drawing. Pure, and decided by the cabling and the
// names alone. Cables that are down count, so a fault that the map remembers moves nothing.
#pragma once

#include <optional>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd::mapctl::draw {

// A stretch of the drawing's width, or of the way round a ring. The whole is 0 to 1.
struct Span {
  double start = 0;
  double width = 0;
};

struct Layout {
  // A pod is leaves and the switches of the next tier that join them. A plane is switches of one
  // higher tier that are cabled to mostly the same ones below.
  struct Group {
    bool is_pod = true;
    std::vector<Row> members;
    Span span;
  };
  // The adapters' ports that are cabled to one switch, in the order of its ports.
  struct Stack {
    std::optional<Row> row;  // None for adapters that are cabled to each other.
    std::vector<PortId> ports;
    Span span;
  };

  bool ring = false;       // For a fabric that is no tree. It has one tier and no groups.
  std::vector<int> tiers;  // By row, like the next. Leaves have 0.
  std::vector<Span> spans;
  std::vector<Group> groups;  // From the lowest tier up, and from left to right.
  std::vector<Stack> stacks;  // From left to right. Aggregation nodes are in none.
};

// No two spans of one tier overlap, nor do two stacks'.
Layout LayOut(const Fabric& fabric);

}  // namespace mapperd::mapctl::draw
