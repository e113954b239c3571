#include "tools/mapctl/snapshot.h"

#include <filesystem>

#include "common/base/files.h"
#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "core/util/printable.h"
#include "core/util/spelling.h"
#include "fmt/format.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

absl::StatusOr<Snapshot> Open(const char* run_dir) {
  const auto snapshot = Snapshot::Open(run_dir);
  if (snapshot) return *snapshot;
  return absl::UnavailableError(
      fmt::format("{}; --file reads a dump or a saved map", mapc_status_text(snapshot.status())));
}

bool IsOwnMap(const Options& options) {
  return options.file.empty() && options.node_name_map.empty() && options.tables.empty();
}

absl::StatusOr<Snapshot> SnapshotOf(const Map& map) {
  ASSIGN_OR_RETURN(const auto image, CompileMap(nullptr, map));
  // The C API opens only a run folder. The snapshot stays valid after its files are removed.
  std::error_code ignored;
  ASSIGN_OR_RETURN(
      const auto folder,
      TemporaryFolder::Create(std::filesystem::temp_directory_path(ignored), "mapctl-"));
  const auto store = MapFileStore::Open(folder.path(), {});
  ASSIGN_OR_RETURN(const auto staged, store->Stage(nullptr, image->FullPatch(), image->digest()));
  RETURN_IF_ERROR(store->Activate(staged, {map.cluster, map.epoch}));
  return Open(folder.path().c_str());
}

}  // namespace

absl::StatusOr<Snapshot> LoadSnapshot(const Options& options) {
  if (IsOwnMap(options)) return Open(nullptr);
  const absl::StatusOr<Map> map = LoadMap(options);
  return map.ok() ? SnapshotOf(*map) : map.status();
}

absl::StatusOr<Snapshot> LoadRoutedSnapshot(const Options& options) {
  if (IsOwnMap(options)) return Open(nullptr);
  const absl::StatusOr<RoutedMap> routed = LoadRoutedMap(options);
  return routed.ok() ? SnapshotOf(routed->map) : routed.status();
}

std::string ClusterOf(const Snapshot& snapshot) {
  const auto info = snapshot.Info();
  return info ? info->cluster : "";  // If the map is damaged, the next look-up will say so.
}

std::vector<std::string> HostNames(const Snapshot& snapshot) {
  std::vector<std::string> names;
  while (const auto host = snapshot.Host(names.size())) names.push_back(Printable(host->name));
  return names;
}

std::string Suggester::For(const std::string& unknown) {
  if (left_ == 0) return "";
  --left_;
  return DidYouMean(unknown.substr(unknown.rfind('/') + 1), HostNames(snapshot_));
}

}  // namespace mapperd::mapctl
