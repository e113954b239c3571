#include "libmapclient/src/snapshot.h"

#include "mapperd/host/run_dir.h"

namespace mapclient {
namespace {

namespace layout = mapperd::layout;

mapc_status Open(layout::MappedFile& file, const std::filesystem::path& path) {
  switch (file.Open(path.c_str())) {
    case layout::Opened::kOk:
      return MAPC_OK;
    case layout::Opened::kMissing:
      return MAPC_ERR_NO_MAP;
    case layout::Opened::kDamaged:
      return MAPC_ERR_DAMAGED;
    case layout::Opened::kNewer:
      return MAPC_ERR_VERSION;
    case layout::Opened::kSystemError:
      break;
  }
  return MAPC_ERR_SYSTEM;
}

mapc_status OpenRoot(const std::filesystem::path& run_dir, mapc_snapshot& snapshot) {
  const mapc_status status = Open(snapshot.root_file, run_dir / layout::kRootFile);
  if (status != MAPC_OK) return status;
  const auto root = snapshot.root_file.Read<layout::Root>(layout::Kind::kRoot, 0);
  const auto cluster = root ? snapshot.root_file.Read(root->cluster) : std::nullopt;
  if (!cluster) return MAPC_ERR_DAMAGED;
  snapshot.root = *root;
  snapshot.cluster = *cluster;
  return MAPC_OK;
}

mapc_status OpenListed(const std::filesystem::path& run_dir, const layout::MappedFile& root,
                       layout::FileKind kind, layout::MappedFile& file) {
  for (std::uint64_t index = 0;; ++index) {
    const auto listed = root.Read<layout::File>(layout::Kind::kFiles, index);
    if (!listed) return MAPC_ERR_DAMAGED;
    if (listed->kind == kind) return Open(file, run_dir / layout::FileName(*listed));
  }
}

}  // namespace

std::filesystem::path ChooseRunDir(const char* run_dir) {
  return run_dir && *run_dir != '\0' ? run_dir : mapperd::RunDir();
}

mapc_status OpenSnapshot(const std::filesystem::path& run_dir,
                         std::unique_ptr<mapc_snapshot>& snapshot) {
  // A named file is missing if the writer has just moved on, and then the root is another by now.
  std::optional<std::uint64_t> tried;
  while (true) {
    snapshot = std::make_unique<mapc_snapshot>();
    mapc_status status = OpenRoot(run_dir, *snapshot);
    if (status != MAPC_OK) return status;
    for (const auto& [kind, file] : {std::pair(layout::kStatesFile, &snapshot->states),
                                     std::pair(layout::kOverlayFile, &snapshot->overlay),
                                     std::pair(layout::kHostsFile, &snapshot->hosts),
                                     std::pair(layout::kTablesFile, &snapshot->tables)}) {
      if (status == MAPC_OK) status = OpenListed(run_dir, snapshot->root_file, kind, *file);
    }
    if (status != MAPC_ERR_NO_MAP) return status;
    if (tried == snapshot->root_file.digest()) return MAPC_ERR_DAMAGED;
    tried = snapshot->root_file.digest();
  }
}

}  // namespace mapclient

mapc_status mapc_snapshot_open(const char* run_dir, mapc_snapshot** snapshot) {
  if (!snapshot) return MAPC_ERR_INVALID;
  return mapclient::Guarded([&] {
    std::unique_ptr<mapc_snapshot> opened;
    const mapc_status status = mapclient::OpenSnapshot(mapclient::ChooseRunDir(run_dir), opened);
    if (status == MAPC_OK) *snapshot = opened.release();
    return status;
  });
}

void mapc_snapshot_close(mapc_snapshot* snapshot) { delete snapshot; }

const char* mapc_status_text(mapc_status status) {
  switch (status) {
    case MAPC_OK:
      return "success";
    case MAPC_ERR_INVALID:
      return "invalid argument";
    case MAPC_ERR_NO_MAP:
      return "there is no map in the run folder: start mapperd, or set MAPPERD_RUN_DIR";
    case MAPC_ERR_DAMAGED:
      return "the map file is damaged: restart mapperd to write it again";
    case MAPC_ERR_VERSION:
      return "the map file has a newer format: upgrade libmapclient";
    case MAPC_ERR_SYSTEM:
      return "a system call failed";
    case MAPC_ERR_UNKNOWN_HOST:
      return "no such host is in the map";
    case MAPC_ERR_UNKNOWN_PORT:
      return "no such port is in the map";
    case MAPC_ERR_UNREACHABLE:
      return "no route joins the ports";
    case MAPC_ERR_UNREAD_TABLE:
      return "the route crosses a switch whose table could not be read";
    case MAPC_ERR_TIMEOUT:
      return "there is no new epoch yet";
    case MAPC_ERR_UNKNOWN:
      return "the map cannot tell";
    case MAPC_ERR_PARTITIONED:
      return "the ports share no such partition";
    case MAPC_ERR_REMOTE:
      return "the remote daemon does not answer";
    case MAPC_ERR_CREDENTIAL:
      return "the credential cannot be read, or is not one that the remote daemon shares";
    case MAPC_ERR_MODULE:
      return "libmapclient's gRPC module is not installed, or was loaded before a fork";
  }
  return "unknown status";
}
