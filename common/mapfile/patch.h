// Turns one list of files into another, whatever they hold. docs/formats.md has the layout.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "common/mapfile/file_image.h"

namespace mapperd::edition {

// Each file is made from the one of its kind in `from`, if there is one.
std::string MakePatch(std::span<const FileImage> from, std::span<const FileImage> to);

// Accepts any bytes, and returns the new list. `read` gets a file of `from`. `write` is given each
// file that the patch makes, and only one that `digest` vouches for. Until then, a patch gets a few
// MiB of memory beside the files that it reads.
absl::StatusOr<std::vector<layout::File>> ApplyPatch(
    std::span<const layout::File> from, std::string_view patch, const Digest& digest,
    absl::FunctionRef<absl::StatusOr<FileImage>(const layout::File&)> read,
    absl::FunctionRef<absl::Status(const FileImage&)> write);

}  // namespace mapperd::edition
