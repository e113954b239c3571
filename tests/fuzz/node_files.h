// The map files of a node's run folder, as libmapclient reads them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::fuzz {

// Returns the root and the four files that jobs read, each without its checksums. The tables file
// is that of `base` if an overlay can express the difference.
std::vector<std::string> NodeFilesOf(const Map& base, const Map& map);

// Adds correct checksums to such files, opens them through the C API, and makes every kind of
// look-up. If the files are those of `map`, the answers must match `map`. Returns whether the files
// opened.
bool ReadNodeFiles(std::span<const std::string_view> files, const Map* map = nullptr);

}  // namespace mapperd::fuzz
