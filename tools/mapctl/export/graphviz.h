// A fabric in Graphviz's DOT language. Pure.
#pragma once

#include <string>

#include "core/fabric/fabric.h"

namespace mapperd::mapctl {

// A tree gets a rank for each tier. Parallel cables share one edge. Absent nodes and down cables
// are dashed, and aggregation nodes are left out. Names appear only in labels, as plain text.
std::string FormatGraphviz(const Fabric& fabric);

}  // namespace mapperd::mapctl
