// Opens a command's map through libmapclient, for commands that must answer as a job's library
// would.
#pragma once

#include <string>
#include <vector>

#include "mapclient.hpp"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

using mapclient::Snapshot;

// Opens this host's map file, which needs no daemon. With --file, --tables or --node-name-map, it
// opens the result of LoadMap() instead.
absl::StatusOr<Snapshot> LoadSnapshot(const Options& options);
// The same with LoadRoutedMap(), so that the snapshot always has distances.
absl::StatusOr<Snapshot> LoadRoutedSnapshot(const Options& options);

std::string ClusterOf(const Snapshot& snapshot);  // Empty for a dump.
std::vector<std::string> HostNames(const Snapshot& snapshot);

// Suggests a spelling for a host name that is not in the map.
class Suggester {
 public:
  explicit Suggester(Snapshot snapshot) : snapshot_(std::move(snapshot)) {}
  // Returns "; did you mean node07?", or nothing. Only the first three calls suggest anything,
  // since a long list of unknown hosts is not caused by typing errors.
  std::string For(const std::string& unknown);

 private:
  Snapshot snapshot_;
  int left_ = 3;
};

}  // namespace mapperd::mapctl
