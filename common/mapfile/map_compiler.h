// Prints maps as editions, each as a patch on the one before.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/mapfile/map_file_set.h"

namespace mapperd {

// An edition in memory, with all that is needed to print the next. Immutable, so several may be
// printed from one. Equal maps printed from equal editions have one digest, on any node.
class MapImage {
 public:
  virtual ~MapImage() = default;

  virtual const Digest& digest() const = 0;
  virtual const std::string& patch() const = 0;  // On the print that it was made from, or nothing.
  virtual std::string Whole() const = 0;         // A patch on nothing.
};

// `last` may be null. Neither touches a disk. The result does not keep `last` alive.
absl::StatusOr<std::shared_ptr<const MapImage>> CompileMap(const MapImage* last, const Map& map);
// For a new coordinator, to go on from what the nodes hold. Its digest is the edition's.
absl::StatusOr<std::shared_ptr<const MapImage>> Recompile(const MapFileSet& edition);

}  // namespace mapperd
