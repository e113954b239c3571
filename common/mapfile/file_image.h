// The files of an edition, in memory.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/mapfile/reader/map_layout.h"
#include "core/fabric/cluster_ids.h"

namespace mapperd::edition {

inline constexpr std::size_t kMaxFiles = 32;
inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;

// One file with its bytes, which its copies share.
struct FileImage {
  layout::File file;
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

Digest Sha256(std::string_view bytes);
Digest DigestOf(std::span<const layout::File> files);  // The edition's.

FileImage MakePart(layout::FileKind kind, std::string bytes);

// Memory that goes back to the system with its last pointer, as the heap's need not.
// Pages that will all be written are cheaper to get at once.
enum class Fill { kAll, kSome };
absl::StatusOr<std::shared_ptr<char>> MapPages(std::size_t size, Fill fill);

}  // namespace mapperd::edition
