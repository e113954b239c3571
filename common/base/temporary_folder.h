// A private folder that is removed, with its contents, when its owner goes out of scope.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "common/base/files.h"

namespace mapperd {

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
