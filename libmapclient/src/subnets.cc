// Lists the run folders of this host's daemons.
#include <unistd.h>

#include <algorithm>

#include "libmapclient/src/snapshot.h"

struct mapc_subnets {
  std::vector<std::string> run_dirs;
};

mapc_status mapc_subnets_open(const char* run_dir, mapc_subnets** subnets) {
  if (!subnets) return MAPC_ERR_INVALID;
  return mapclient::Guarded([&] {
    namespace fs = std::filesystem;
    fs::path first = fs::absolute(mapclient::ChooseRunDir(run_dir)).lexically_normal();
    if (!first.has_filename()) first = first.parent_path();
    std::vector<fs::path> folders = {first};
    std::error_code unlisted;  // If the parent cannot be listed, only `first` is found.
    for (const fs::path& folder : fs::directory_iterator(first.parent_path(), unlisted)) {
      if (folder.native().starts_with(first.native() + '-')) folders.push_back(folder);
    }
    std::ranges::sort(folders);
    auto found = std::make_unique<mapc_subnets>();
    for (const fs::path& folder : folders) {
      if (access((folder / mapperd::layout::kRootFile).c_str(), F_OK) == 0) {
        found->run_dirs.push_back(folder);
      }
    }
    *subnets = found.release();
    return MAPC_OK;
  });
}

void mapc_subnets_close(mapc_subnets* subnets) { delete subnets; }

const char* mapc_subnets_run_dir(const mapc_subnets* subnets, uint32_t index) {
  return subnets && index < subnets->run_dirs.size() ? subnets->run_dirs[index].c_str() : nullptr;
}
