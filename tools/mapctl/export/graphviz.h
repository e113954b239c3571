// A fabric in Graphviz's DOT language. Pure.
#pragma once

#include <cstddef>
#include <string>

#include "core/fabric/fabric.h"

namespace mapperd::mapctl {

// With more host ports than this, the hosts of each switch share one box.
inline constexpr std::size_t kMostHostPortsDrawn = 200;

// A tree has a rank for each tier. Parallel cables are one edge, what the map only remembers is
// dashed, and aggregation nodes are left out. Names appear only in labels, as plain text.
std::string FormatGraphviz(const Fabric& fabric);

}  // namespace mapperd::mapctl
