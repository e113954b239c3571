// Whole files and folders. Every error names the path and the cause.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/base/descriptor.h"

namespace mapperd {

// Returns the error "cannot ACTION PATH: CAUSE". The cause and the status code come from errno.
absl::Status FileError(std::string_view action, const std::filesystem::path& path);

// Reads a file or a pipe to its end. Refuses a file of more than `limit` bytes.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, std::size_t limit);

// Replaces `path` by rename: a reader sees the old file or the new file, and a failure leaves the
// old file. An existing file keeps its owner and mode. A new file has mode 0644 less the umask. A
// device or a pipe, such as /dev/stdout, is written in place.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view bytes);

// Creates `path` and its missing parents. They get mode 0755 whatever the umask, because other
// users' jobs must read the run folder.
// A folder that exists keeps its mode.
absl::Status CreateFolder(const std::filesystem::path& path);

// Creates the folder and locks it until the descriptor is closed or the process dies. While it is
// locked, a second call fails with AlreadyExists and the holder's pid, even in the same process.
absl::StatusOr<Descriptor> LockFolder(const std::filesystem::path& path);

// A private folder that is removed, with its contents, when its owner goes out of scope.
class TemporaryFolder {
 public:
  // Creates a folder with mode 0700 in `parent`. Its name is `prefix` and six random characters.
  static absl::StatusOr<TemporaryFolder> Create(const std::filesystem::path& parent,
                                                const std::string& prefix) {
    std::string path = parent / (prefix + "XXXXXX");
    if (mkdtemp(path.data()) == nullptr) return FileError("write in", parent);
    return TemporaryFolder(path);
  }
  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TemporaryFolder() {
    if (std::error_code ignored; !path_.empty()) std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace mapperd
