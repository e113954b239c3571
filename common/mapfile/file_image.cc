#include "common/mapfile/file_image.h"

#include <openssl/sha.h>
#include <sys/mman.h>

#include "fmt/core.h"

namespace mapperd::mapfile {

Digest Sha256(std::string_view bytes) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return digest;
}

Digest DigestOf(std::span<const layout::File> files) { return Sha256(layout::BytesOf(files)); }

FileImage MakeFileImage(layout::FileKind kind, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {{kind, owner->size(), Sha256(*owner)}, *owner, owner};
}

absl::StatusOr<std::shared_ptr<char>> MapPages(std::size_t size, Fill fill) {
  const std::size_t length = size + 1;  // No mapping can be empty.
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (fill == Fill::kAll ? MAP_POPULATE : 0);
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (pages == MAP_FAILED) {
    return absl::ResourceExhaustedError(fmt::format("no memory for {} bytes of the map", size));
  }
  return std::shared_ptr<char>(static_cast<char*>(pages),
                               [length](char* at) { munmap(at, length); });
}

}  // namespace mapperd::mapfile
