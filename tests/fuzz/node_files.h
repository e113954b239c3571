// The map files of a node's run folder, as libmapclient reads them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::fuzz {

// The root and the four files that jobs read, each without its checksums. The tables file is that
// of `base` if an overlay can make up the difference.
std::vector<std::string> NodeFilesOf(const Map& base, const Map& map);

// Gives such files the right checksums, opens them through the C API, and asks all that it offers.
// If they are those of `map`, the answers must be the map's. Returns whether they opened.
bool ReadNodeFiles(std::span<const std::string_view> files, const Map* map = nullptr);

}  // namespace mapperd::fuzz
