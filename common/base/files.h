// Whole files and descriptors. Every error names the path and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/base/descriptor.h"

namespace mapperd {

// "cannot ACTION PATH: what errno says", with the matching code.
absl::Status FileError(std::string_view action, const std::filesystem::path& path);

// Reads a file or a pipe to its end. One of more than `limit` bytes is refused.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, std::size_t limit);

// Replaces `path` by rename: a reader sees the old file or the new, and a failure leaves the old.
// It keeps its owner and mode, and a new one has 0644 less the umask. A device or a pipe, such as
// /dev/stdout, is written in place.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace mapperd
