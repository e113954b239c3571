// Compiles a map into the files of a map file set, and into a patch on the previous set.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/mapfile/hosts_image.h"
#include "common/mapfile/map_file_store.h"
#include "common/mapfile/tables_image.h"

namespace mapperd {

class MapImage;

// Compiles `map`, reusing what it can of `last`, which may be null. Fails for a map that could not
// be decoded again. It touches no disk, and the result does not keep `last` alive. Equal maps that
// are compiled from equal file sets get the same digest, on any node.
absl::StatusOr<std::shared_ptr<const MapImage>> CompileMap(const MapImage* last, const Map& map);

// Reads a file set back into memory, so that a new coordinator can go on with patches on what the
// nodes already hold. The result has the digest of `file_set`, and an empty patch().
absl::StatusOr<std::shared_ptr<const MapImage>> LoadMapImage(const MapFileSet& file_set);

// A map file set in memory, with everything needed to compile the next map incrementally. It is
// immutable, so several maps may be compiled from one image.
class MapImage {
 public:
  const Digest& digest() const { return digest_; }
  // The patch from the image that this image was compiled from. If there was none, a full patch.
  const std::string& patch() const { return patch_; }
  // Returns a patch that creates these files on a node that has none.
  std::string FullPatch() const;

 private:
  friend absl::StatusOr<std::shared_ptr<const MapImage>> CompileMap(const MapImage* last,
                                                                    const Map& map);
  friend absl::StatusOr<std::shared_ptr<const MapImage>> LoadMapImage(const MapFileSet& file_set);

  // The nodes that have changed, if the changes are only in their state. Holds no value if anything
  // else has changed.
  using StateChanges = std::optional<std::vector<const Node*>>;

  mapfile::FileImage FileOf(layout::FileKind kind) const;
  void Add(const MapImage& last, layout::FileKind kind, std::string bytes);

  // The stages of CompileMap(). Each starts from what `last` holds, which may be an empty image.
  absl::Status CompileDelta(const MapImage& last, const Map& map);
  StateChanges UpdateNodes(const MapImage& last, const Fabric& fabric);
  void CompileHosts(const MapImage& last, const Map& map, const StateChanges& changed);
  void CompileTables(const MapImage& last, const Map& map, const StateChanges& changed);

  std::vector<mapfile::FileImage> files_;
  Digest digest_{};
  std::string patch_;
  std::shared_ptr<const Map> base_;  // The map in the base file.
  bool base_is_decoded_ = false;     // If so, base_ shares no column with any other map.
  layout::TablesBase tables_base_;   // Points into one of files_.

  // Caches that make the next compilation faster. LoadMapImage() leaves them empty.
  std::vector<std::shared_ptr<const Node>> nodes_;
  std::shared_ptr<const layout::HostsIndex> hosts_;
  std::vector<std::uint8_t> states_;
  layout::Tables tables_;
  layout::Overlay overlay_;
};

}  // namespace mapperd
