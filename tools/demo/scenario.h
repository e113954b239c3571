#pragma once

#include <string_view>

#include "core/fabric/fabric.h"

namespace mapperd::demo {

// Runs `fabric` in the simulator, takes it through the demo's steps and prints what is measured.
// Returns whether every promise was kept, and throws if it cannot go on. On a fabric that is known
// to be a fat tree, no working route may move; elsewhere each that does must be in the history.
bool RunScenario(std::string_view name, const Fabric& fabric, bool is_fat_tree);

}  // namespace mapperd::demo
