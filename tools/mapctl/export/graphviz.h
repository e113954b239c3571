// A fabric in Graphviz's DOT language. Pure.
#pragma once

#include <cstddef>
#include <string>

#include "core/fabric/fabric.h"

namespace mapperd::mapctl {

// With more host ports than this, the hosts of each switch share one box.
inline constexpr std::size_t kMaxHostPortsDrawn = 200;

// A tree gets a rank for each tier. Parallel cables share one edge. Absent nodes and down cables
// are dashed, and aggregation nodes are left out. Names appear only in labels, as plain text.
std::string FormatGraphviz(const Fabric& fabric);

}  // namespace mapperd::mapctl
