// A command's map as libmapclient sees it.
#pragma once

#include <memory>

#include "mapclient.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

using Snapshot = std::shared_ptr<mapc_snapshot>;

// This host's map file, which needs no daemon; or with --file or --node-name-map, LoadMap()'s map.
absl::StatusOr<Snapshot> LoadSnapshot(const Options& options);
// Likewise with LoadRoutedMap(), so that it has distances.
absl::StatusOr<Snapshot> LoadRoutedSnapshot(const Options& options);

std::string ClusterOf(const Snapshot& snapshot);  // Empty for a dump.

}  // namespace mapperd::mapctl
