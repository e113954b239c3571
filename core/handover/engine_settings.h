// Finds the routing engines that OpenSM used before the hand-over, in its settings. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mapperd {

// For messages: what OpenSM routes with after a refusal, if its old engine is unknown.
inline constexpr char kDefaultEngines[] = "minhop or nue";

struct OldEngines {
  std::vector<std::string> names;  // In the order in which OpenSM tries them.
  bool no_fallback = false;        // If they all fail, OpenSM does not try minhop.

  friend bool operator==(const OldEngines&, const OldEngines&) = default;
};

// `in_use` is OpenSM's routing_engine, such as "mapperd,dfsssp". If that names no other engine,
// the engines come from the last routing_engine line in `settings_file` that does not name mapperd.
// OpenSM ignores such a line when a later line overrides it.
OldEngines FindOldEngines(std::string_view in_use, std::string_view settings_file);

// Whether this engine of OpenSM's avoids deadlock by giving paths different service levels.
bool EngineUsesLanes(std::string_view engine);

// The engine that has probably made the switches' routes, or empty if none is named. That is the
// first, unless the routes may need lanes: with "ftree,dfsssp" on a torus, ftree has failed.
std::string LikelyEngine(const OldEngines& engines, bool may_need_lanes);

}  // namespace mapperd
