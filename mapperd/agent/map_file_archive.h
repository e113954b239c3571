// A node's editions on its shelf, and the coordinator's prints of them.
#pragma once

#include <map>

#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "core/tree/messages.h"

namespace mapperd {

// For the node's thread. Stage, KeepOnly and Whole are as in TreeIo.
class MapFileArchive {
 public:
  explicit MapFileArchive(std::unique_ptr<MapFileStore> shelf);

  const MapFileStore& shelf() const { return *shelf_; }

  absl::Status Stage(const Patch& parcel);
  void KeepOnly(std::span<const ShortDigest> editions);
  absl::StatusOr<Patch> Whole(ShortDigest edition);
  std::optional<Objection> Check(ShortDigest edition,
                                 std::span<const PortObservation> sightings) const;
  absl::Status Activate(const Digest& digest, RootMetadata label);
  absl::Status SetOwnPorts(std::vector<Guid> ports) {
    return shelf_->SetOwnPorts(std::move(ports));
  }
  void DropCache() { whole_.reset(); }

  // Prints `map` as a patch on `previous`, if that was printed here, and else on the latest edition
  // that nodes have. The patch is null if it has been printed already.
  absl::StatusOr<Patch> PrintOf(const std::shared_ptr<const Map>& map, const Map* previous);
  void DropPrintsBefore(Epoch epoch) { prints_.erase(prints_.begin(), prints_.lower_bound(epoch)); }
  void DropPrints() { prints_.clear(); }

 private:
  struct Printed {
    std::shared_ptr<const Map> map;
    std::shared_ptr<const MapImage> print;
  };

  std::unique_ptr<MapFileStore> shelf_;
  std::map<ShortDigest, std::shared_ptr<const MapFileSet>> editions_;
  std::optional<Patch> whole_;  // Children tend to ask together.
  std::map<Epoch, Printed> prints_;
};

}  // namespace mapperd
