// Where a command's map comes from, and the files that it writes.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/health.h"
#include "core/fabric/map.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

// The map in --file, or else the daemon's active one, with --node-name-map and --tables applied.
absl::StatusOr<Map> LoadMap(const Options& options);
// Likewise, but `name` is an epoch or a file, and --tables does not apply.
absl::StatusOr<Map> LoadNamed(const std::string& name, const Options& options);

// As LoadMap, but what is wrong with the files is returned, and not refused or remarked on.
struct Source {
  Map map;
  std::vector<Duplicate> duplicates;             // Left out of a dump.
  std::map<Guid, std::string> incomplete_files;  // By the switch whose table each should hold.
};
absl::StatusOr<Source> LoadSource(const Options& options);

// False for a dump that came without tables.
bool HasTables(const Map& map, const Options& options);
// The map's fabric, routed from nothing as route mode would. It has no epoch, drains or holds.
Map RoutedAnew(const Map& map);

// As LoadMap, but a dump without tables is routed, with a remark that says so.
struct RoutedMap {
  Map map;
  bool computed = false;

  // Whose routes they are, as the JSON has it.
  std::string_view Origin() const {
    return computed ? "computed" : map.mode == Mode::kRoute ? "mapperd" : "switches";
  }
};
absl::StatusOr<RoutedMap> LoadRoutedMap(const Options& options);

// Replaces `path`, unless it is one of the files that the command reads.
absl::Status WriteResult(const Options& options, const std::string& path, std::string_view bytes);
// Likewise, but it replaces only a saved map or an empty file.
absl::Status SaveMap(const Options& options, const std::string& path, const Map& map);

// Decimal digits alone, and not zero.
std::optional<Epoch> ParseEpoch(std::string_view word);

}  // namespace mapperd::mapctl
