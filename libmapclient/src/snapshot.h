// The struct behind a mapc_snapshot, and the functions that open a snapshot.
#pragma once

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "common/mapfile/reader/mapped_map.h"
#include "mapclient.h"

namespace mapclient {
struct FetchedMap;
}

struct mapc_snapshot : mapperd::layout::MappedMap {
  // Holds the bytes of a remote snapshot. Null for a local snapshot.
  std::shared_ptr<const mapclient::FetchedMap> fetched;
};

namespace mapclient {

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

// Runs `work`, and turns an exception into MAPC_ERR_SYSTEM with errno set. The unwinding of a
// cancelled thread is not a std::exception, so it passes through, as it must.
template <typename Work>
mapc_status Guarded(Work work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    errno = error.code().value();
  } catch (const std::exception&) {
    errno = ENOMEM;
  }
  return MAPC_ERR_SYSTEM;
}

}  // namespace mapclient
