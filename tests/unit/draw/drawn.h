// What the tests of the data and of the page share: a map with faults, and mapctl to draw it.
#pragma once

#include <google/protobuf/struct.pb.h>

#include <string>
#include <vector>

#include "core/fabric/map.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {

// ft3-16, routed whole, after which:
//   leaf001 port 3 went down, and its routes were not repaired
//   leaf003 port 3 was drained
//   leaf005 port 3 was held
//   leaf007 port 4 fell to SDR
//   node0016 left
Map TroubledMap();

// Saves `map` in `folder`, and runs `mapctl draw` on it there.
Finished Draw(const ScratchDir& folder, const Map& map, const std::vector<std::string>& options);

using JsonValue = google::protobuf::Value;
JsonValue ParseJson(const std::string& text);  // Fails the test if it is not JSON.
// The value at a path such as "links.3.state", or an empty one.
const JsonValue& At(const JsonValue& json, const std::string& path);

}  // namespace mapperd::test
