// Decides where each switch and adapter goes in the drawing, from the cabling and the names alone.
// Cables that are down still count, so a fault that the map remembers moves nothing. Pure.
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
  // A pod is a set of leaves, with the switches of the next tier that join them. A plane is a set
  // of switches in one higher tier that are cabled to mostly the same switches below.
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

  bool ring = false;          // The fabric is not a tree. A ring has one tier and no groups.
  std::vector<int> tiers;     // By row. Leaves are tier 0.
  std::vector<Span> spans;    // By row.
  std::vector<Group> groups;  // From the lowest tier up, and from left to right.
  std::vector<Stack> stacks;  // From left to right. Aggregation nodes are in none.
};

// The spans of one tier's switches never overlap, and nor do the spans of the stacks.
Layout LayOut(const Fabric& fabric);

}  // namespace mapperd::mapctl::draw
