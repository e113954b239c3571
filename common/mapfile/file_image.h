// The files of a map file set, held in memory.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/mapfile/reader/map_layout.h"
#include "core/fabric/cluster_ids.h"

namespace mapperd::mapfile {

inline constexpr std::size_t kMaxFiles = 32;
inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;

// One file with its contents. Copies share the contents, which `owner` keeps alive.
struct FileImage {
  layout::File file;
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

Digest Sha256(std::string_view bytes);
Digest DigestOf(std::span<const layout::File> files);  // The digest of a whole file set.

FileImage MakeFileImage(layout::FileKind kind, std::string bytes);

// Allocates zeroed pages with mmap. Unlike heap memory, they are certain to return to the system
// with the last pointer. Pass kAll if every page will be written, since it is cheaper to fault them
// in at once.
enum class Fill { kAll, kSome };
absl::StatusOr<std::shared_ptr<char>> MapPages(std::size_t size, Fill fill);

}  // namespace mapperd::mapfile
