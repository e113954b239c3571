// One node's folders and MapFileStore, and what a job on that node sees.
#pragma once

#include <gtest/gtest.h>

#include <set>

#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "mapclient.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {

using MapImagePtr = std::shared_ptr<const MapImage>;

inline RootMetadata MetadataOf(const Map& map) {
  return {map.cluster, map.epoch, map.changed_at, map.changed_at, true, {"signed\0\xff", 8}};
}

inline std::set<std::filesystem::path> FilesIn(const std::filesystem::path& folder) {
  std::error_code missing;
  return {std::filesystem::directory_iterator(folder, missing), {}};
}

// Returns the first file whose name has the form map.KIND.DIGEST.
inline std::filesystem::path FileOf(const std::filesystem::path& folder, const std::string& kind) {
  for (const std::filesystem::path& file : FilesIn(folder)) {
    if (file.stem() == "map." + kind) return file;
  }
  return {};
}

struct Machine {
  absl::Status Take(std::string_view patch, const Digest& digest, const Map& map) const {
    const auto staged = store->Stage(store->active().get(), patch, digest);
    return staged.ok() ? store->Activate(*staged, MetadataOf(map)) : staged.status();
  }
  absl::Status Take(const MapImagePtr& image, const Map& map) const {
    return Take(image->patch(), image->digest(), map);
  }
  void Restart() {
    store.reset();
    store = MapFileStore::Open(run_dir, state_dir);
  }
  void Reboot() {
    std::filesystem::remove_all(run_dir);
    Restart();
  }
  // Null if libmapclient finds no intact map.
  std::shared_ptr<mapc_snapshot> Snapshot() const {
    mapc_snapshot* snapshot = nullptr;
    mapc_snapshot_open(run_dir.c_str(), &snapshot);
    return {snapshot, mapc_snapshot_close};
  }
  std::uint64_t EpochSeen() const {
    mapc_info info{};
    mapc_snapshot_info(Snapshot().get(), &info, sizeof(info));
    return info.epoch;
  }

  const ScratchDir scratch;
  const std::filesystem::path run_dir = scratch / "run", state_dir = scratch / "state";
  std::unique_ptr<MapFileStore> store = MapFileStore::Open(run_dir, state_dir);
};

}  // namespace mapperd::test
