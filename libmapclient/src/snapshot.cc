#include "libmapclient/src/snapshot.h"

#include "common/base/run_dir.h"
#include "libmapclient/src/module.h"

namespace mapclient {
namespace {

namespace layout = mapperd::layout;

mapc_status StatusOf(layout::Opened opened) {
  switch (opened) {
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

}  // namespace

std::filesystem::path ChooseRunDir(const char* run_dir) {
  return run_dir && *run_dir != '\0' ? run_dir : mapperd::RunDir();
}

mapc_status OpenSnapshot(const std::filesystem::path& run_dir,
                         std::unique_ptr<mapc_snapshot>& snapshot) {
  return StatusOf(layout::OpenMap(run_dir, snapshot));
}

mapc_status ViewSnapshot(std::shared_ptr<const FetchedMap> map,
                         std::unique_ptr<mapc_snapshot>& snapshot) {
  snapshot = std::make_unique<mapc_snapshot>();
  snapshot->fetched = std::move(map);
  const FetchedMap& fetched = *snapshot->fetched;
  mapc_status status = StatusOf(snapshot->root_file.View(fetched.root));
  if (status == MAPC_OK) status = StatusOf(snapshot->ReadRoot());
  for (const auto& [kind, file] : layout::kListedFiles) {
    if (status != MAPC_OK) break;
    const auto found = fetched.files.find(kind);
    if (found == fetched.files.end()) return MAPC_ERR_DAMAGED;
    status =
        StatusOf((*snapshot.*file).View({found->second.bytes.get(), found->second.listed.size}));
  }
  return status;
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
  using mapperd::layout::Opened;
  switch (status) {
    case MAPC_OK:
      return "success";
    case MAPC_ERR_INVALID:
      return "invalid argument";
    case MAPC_ERR_NO_MAP:
      return Describe(Opened::kMissing);
    case MAPC_ERR_DAMAGED:
      return Describe(Opened::kDamaged);
    case MAPC_ERR_VERSION:
      return Describe(Opened::kNewer);
    case MAPC_ERR_SYSTEM:
      return Describe(Opened::kSystemError);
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
    case MAPC_ERR_NO_DAEMON:
      return "the local mapperd does not answer, or has no coordinator";
    case MAPC_ERR_UNKNOWN_CLUSTER:
      return "no such cluster is among this site's peers";
    case MAPC_ERR_UNKNOWN_NAME:
      return "no such port name is published for this user";
    case MAPC_ERR_NAME_TAKEN:
      return "this user has published that name already";
    case MAPC_ERR_LIMIT:
      return "it is too long, or there are too many";
    case MAPC_ERR_TOO_FEW:
      return "there are not that many healthy hosts";
    case MAPC_ERR_MODULE:
      return "libmapclient's gRPC module is not installed, or was loaded before a fork";
  }
  return "unknown status";
}
