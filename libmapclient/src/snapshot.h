// What lies behind a mapc_snapshot.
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
  std::shared_ptr<const mapclient::FetchedMap> fetched;  // A remote one's bytes. Null if local.
};

namespace mapclient {

// The folder that a caller's `run_dir` stands for.
std::filesystem::path ChooseRunDir(const char* run_dir);

mapc_status OpenSnapshot(const std::filesystem::path& run_dir,
                         std::unique_ptr<mapc_snapshot>& snapshot);

mapc_status ViewSnapshot(std::shared_ptr<const FetchedMap> map,
                         std::unique_ptr<mapc_snapshot>& snapshot);

// The time too, since a daemon that lost its store and its run folder counts epochs anew.
using Identity = std::pair<std::uint64_t, std::int64_t>;
inline Identity IdentityOf(const mapc_snapshot& snapshot) {
  return {snapshot.root.epoch, snapshot.root.changed_at_ms};
}

// Runs `work`, and turns what it throws into a status. A cancelled thread's unwinding is no
// std::exception, and passes through as it must.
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
