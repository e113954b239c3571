// The struct behind a mapc_snapshot, and the functions that open a snapshot.
#pragma once

#include <filesystem>
#include <utility>

#include "common/mapfile/reader/mapped_map.h"
#include "libmapclient/src/module.h"
#include "libmapclient/src/status.h"

struct mapc_snapshot : mapperd::layout::MappedMap {
  // Holds the bytes of a remote snapshot. Null for a local snapshot.
  std::shared_ptr<const mapclient::FetchedMap> fetched;
};

namespace mapclient {

namespace layout = mapperd::layout;

// Returns `run_dir`, or the default run folder if `run_dir` is null or empty.
std::filesystem::path ChooseRunDir(const char* run_dir);

// These two may throw what Guarded() catches. `snapshot` is usable only after MAPC_OK.
mapc_status OpenSnapshot(const std::filesystem::path& run_dir,
                         std::unique_ptr<mapc_snapshot>& snapshot);

mapc_status ViewSnapshot(std::shared_ptr<const FetchedMap> map,
                         std::unique_ptr<mapc_snapshot>& snapshot);

// Identifies an epoch. It includes the time, because a daemon that has lost both its store and its
// run folder starts again at epoch 1.
using Identity = std::pair<std::uint64_t, std::int64_t>;
inline Identity IdentityOf(const mapc_snapshot& snapshot) {
  return {snapshot.root.epoch, snapshot.root.changed_at_ms};
}

}  // namespace mapclient
