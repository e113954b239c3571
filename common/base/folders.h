// The daemon's own folders.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "common/base/files.h"

namespace mapperd {

// Creates `path` and its missing parents. They get mode 0755 whatever the umask, because other
// users' jobs must read the run folder.
// A folder that exists keeps its mode.
absl::Status CreateFolder(const std::filesystem::path& path);

// Creates the folder and locks it until the descriptor is closed or the process dies. While it is
// locked, a second call fails with AlreadyExists and the holder's pid, even in the same process.
absl::StatusOr<Descriptor> LockFolder(const std::filesystem::path& path);

}  // namespace mapperd
