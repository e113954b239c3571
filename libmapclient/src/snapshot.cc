#include "libmapclient/src/snapshot.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/run_dir.h"

namespace mapclient {
namespace {

mapc_status StatusOfOpening(layout::Opened opened) {
  if (opened == layout::Opened::kOk) return MAPC_OK;
  if (opened == layout::Opened::kMissing) return MAPC_ERR_NO_MAP;
  if (opened == layout::Opened::kDamaged) return MAPC_ERR_DAMAGED;
  return opened == layout::Opened::kNewer ? MAPC_ERR_VERSION : MAPC_ERR_SYSTEM;
}

}  // namespace

std::filesystem::path ChooseRunDir(const char* run_dir) {
  return run_dir && *run_dir != '\0' ? run_dir : mapperd::RunDir();
}

mapc_status OpenSnapshot(const std::filesystem::path& run_dir,
                         std::unique_ptr<mapc_snapshot>& snapshot) {
  return StatusOfOpening(layout::OpenMap(run_dir, snapshot));
}

mapc_status ViewSnapshot(std::shared_ptr<const FetchedMap> map,
                         std::unique_ptr<mapc_snapshot>& snapshot) {
  snapshot = std::make_unique<mapc_snapshot>();
  snapshot->fetched = std::move(map);
  const FetchedMap& fetched = *snapshot->fetched;
  MAPC_RETURN_IF_ERROR(StatusOfOpening(snapshot->root_file.View(fetched.root)));
  MAPC_RETURN_IF_ERROR(StatusOfOpening(snapshot->ReadRoot()));
  for (const auto& [kind, file] : layout::kListedFiles) {
    const auto found = fetched.files.find(kind);
    if (found == fetched.files.end()) return MAPC_ERR_DAMAGED;
    const auto& [listed, bytes] = found->second;
    MAPC_RETURN_IF_ERROR(StatusOfOpening((*snapshot.*file).View({bytes.get(), listed.size})));
  }
  return MAPC_OK;
}

}  // namespace mapclient

mapc_status mapc_snapshot_open(const char* run_dir, mapc_snapshot** snapshot) {
  return mapclient::OpenHandle<mapc_snapshot>(snapshot, [&](auto& opened) {
    return mapclient::OpenSnapshot(mapclient::ChooseRunDir(run_dir), opened);
  });
}

void mapc_snapshot_close(mapc_snapshot* snapshot) { delete snapshot; }

// The run folders of this host's daemons.
struct mapc_subnets {
  std::vector<std::string> run_dirs;
};

mapc_status mapc_subnets_open(const char* run_dir, mapc_subnets** subnets) {
  return mapclient::OpenHandle<mapc_subnets>(subnets, [&](auto& found) {
    namespace fs = std::filesystem;
    fs::path first = fs::absolute(mapclient::ChooseRunDir(run_dir)).lexically_normal();
    if (!first.has_filename()) first = first.parent_path();
    std::vector<fs::path> folders = {first};
    std::error_code unlisted;  // If the parent cannot be listed, only `first` is found.
    for (const fs::path& folder : fs::directory_iterator(first.parent_path(), unlisted)) {
      if (folder.native().starts_with(first.native() + '-')) folders.push_back(folder);
    }
    std::ranges::sort(folders);
    found = std::make_unique<mapc_subnets>();
    for (const fs::path& folder : folders) {
      const fs::path root = folder / mapperd::layout::kRootFile;
      if (access(root.c_str(), F_OK) == 0) found->run_dirs.push_back(folder);
    }
    return MAPC_OK;
  });
}

void mapc_subnets_close(mapc_subnets* subnets) { delete subnets; }

const char* mapc_subnets_run_dir(const mapc_subnets* subnets, uint32_t index) {
  return subnets && index < subnets->run_dirs.size() ? subnets->run_dirs[index].c_str() : nullptr;
}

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
