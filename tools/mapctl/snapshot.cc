#include "tools/mapctl/snapshot.h"

#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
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
  mapc_snapshot* snapshot = nullptr;
  const mapc_status status = mapc_snapshot_open(run_dir, &snapshot);
  if (status == MAPC_OK) return Snapshot(snapshot, mapc_snapshot_close);
  return absl::UnavailableError(
      fmt::format("{}; --file reads a dump or a saved map", mapc_status_text(status)));
}

bool IsOwnMap(const Options& options) {
  return options.file.empty() && options.node_name_map.empty() && options.tables.empty();
}

absl::StatusOr<Snapshot> SnapshotOf(const Map& map) {
  const auto print = CompileMap(nullptr, map);
  if (!print.ok()) return print.status();

  // A snapshot outlives its files.
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored) / "mapctl-XXXXXX";
  if (!mkdtemp(folder.data())) return FileError("make", folder);
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder, ignored); };
  const std::unique_ptr<MapFileStore> shelf = MapFileStore::Open(folder, {});
  const auto staged = shelf->Stage(nullptr, (*print)->Whole(), (*print)->digest());
  if (!staged.ok()) return staged.status();
  absl::Status status = shelf->Activate(*staged, {map.cluster, map.epoch});
  if (!status.ok()) return status;
  return Open(folder.c_str());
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
  mapc_info info{.cluster = ""};  // The next look-up will say if the map is damaged.
  mapc_snapshot_info(snapshot.get(), &info, sizeof(info));
  return info.cluster;
}

std::vector<std::string> HostNames(const Snapshot& snapshot) {
  std::vector<std::string> names;
  for (mapc_host host;
       mapc_snapshot_host(snapshot.get(), names.size(), &host, sizeof(host)) == MAPC_OK;) {
    names.push_back(Printable(host.name));
  }
  return names;
}

std::string Suggester::For(const std::string& unknown) {
  if (left_ == 0) return "";
  --left_;
  return DidYouMean(unknown.substr(unknown.rfind('/') + 1), HostNames(snapshot_));
}

}  // namespace mapperd::mapctl
