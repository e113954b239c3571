// Reads and replaces whole files. Every error names the path and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/base/descriptor.h"

namespace mapperd {

// Returns the error "cannot ACTION PATH: CAUSE". The cause and the status code come from errno.
absl::Status FileError(std::string_view action, const std::filesystem::path& path);

// Reads a file or a pipe to its end. Input longer than `limit` bytes is refused.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, std::size_t limit);

// Replaces `path` by rename: a reader sees the old file or the new, and a failure leaves the old.
// An existing file keeps its owner and mode. A new file gets mode 0644, less the umask. A device or
// a pipe, such as /dev/stdout, is written in place.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace mapperd
