// The editions that a node holds, and the latest patches, for children that are a little behind.
#pragma once

#include <deque>

#include "core/tree/tree_io.h"

namespace mapperd {

class PatchCache {
 public:
  explicit PatchCache(TreeIo& world) : io_(world) {}

  bool Holds(ShortDigest edition) const;
  std::vector<ShortDigest> tags() const;
  const Patch* FindParcel(ShortDigest edition) const;

  // Stages a chain of parcels that ends in an edition of `epoch`. The active one is never let go.
  absl::Status Stage(std::span<const Patch> parcels, Epoch epoch);
  // Lets go of all else up to `epoch`. The edition is staged, or was before a restart.
  void SetActive(ShortDigest edition, Epoch epoch);

  void Forget(ShortDigest edition);  // Its files are not to be trusted, so it must be staged anew.

  // The patches that lead from what a child holds to what it wants, or else the whole edition.
  Patches Serve(const FetchRequest& want);

 private:
  struct Held {
    ShortDigest tag{};
    Epoch epoch{};
  };

  void Remember(const Patch& parcel);
  void Sweep();

  TreeIo& io_;
  std::vector<Held> held_;  // The active one first, and then the oldest.
  ShortDigest active_{};
  std::deque<Patch> log_;
};

}  // namespace mapperd
