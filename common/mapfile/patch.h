// Binary patches that turn one list of files into another, whatever the files contain.
// docs/formats.md describes the format.
#pragma once

#include <vector>

#include "common/mapfile/folder.h"

namespace mapperd::mapfile {

// Encodes each file of `to` against the file of the same kind in `from`, if there is one.
std::string MakePatch(std::span<const FileImage> from, std::span<const FileImage> to);

// Applies `patch` to the files `from` in `folder`, writes the new files there, and returns the new
// list. The patch is untrusted: no file is written unless it belongs to a list that has `digest`.
// Until that is known, the patch can claim only a few MiB of memory besides the files that it
// reads.
//   DataLoss    the patch is malformed, or does not give `digest`
//   OutOfRange  the patch exceeds a limit on the number or size of files
//   any other   from `folder`, or a lack of memory
absl::StatusOr<std::vector<layout::File>> ApplyPatch(std::span<const layout::File> from,
                                                     std::string_view patch, const Digest& digest,
                                                     const Folder& folder);

}  // namespace mapperd::mapfile
