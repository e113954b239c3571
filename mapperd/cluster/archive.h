// A node's editions on its shelf, and the coordinator's prints of them.
#pragma once

#include <map>

#include "mapperd/agreement/messages.h"
#include "mapperd/edition/press.h"
#include "mapperd/edition/shelf.h"

namespace mapperd {

// For the node's thread. Stage, KeepOnly and Whole are as in World.
class Archive {
 public:
  explicit Archive(std::unique_ptr<Shelf> shelf);

  const Shelf& shelf() const { return *shelf_; }

  absl::Status Stage(const Parcel& parcel);
  void KeepOnly(std::span<const Tag> editions);
  absl::StatusOr<Parcel> Whole(Tag edition);
  std::optional<Objection> Check(Tag edition, std::span<const PortSighting> sightings) const;
  absl::Status Activate(const Digest& digest, Label label);
  absl::Status SetOwnPorts(std::vector<Guid> ports) {
    return shelf_->SetOwnPorts(std::move(ports));
  }
  void DropCache() { whole_.reset(); }

  // Prints `map` as a patch on `previous`, if that was printed here, and else on the latest edition
  // that nodes have. The patch is null if it has been printed already.
  absl::StatusOr<Parcel> PrintOf(const std::shared_ptr<const Map>& map, const Map* previous);
  void DropPrintsBefore(Epoch epoch) { prints_.erase(prints_.begin(), prints_.lower_bound(epoch)); }
  void DropPrints() { prints_.clear(); }

 private:
  struct Printed {
    std::shared_ptr<const Map> map;
    std::shared_ptr<const Print> print;
  };

  std::unique_ptr<Shelf> shelf_;
  std::map<Tag, std::shared_ptr<const Edition>> editions_;
  std::optional<Parcel> whole_;  // Children tend to ask together.
  std::map<Epoch, Printed> prints_;
};

}  // namespace mapperd
