// The editions that a node holds, and the latest patches, for children that are a little behind.
#pragma once

#include <deque>

#include "mapperd/agreement/world.h"

namespace mapperd {

class Stock {
 public:
  explicit Stock(World& world) : world_(world) {}

  bool Holds(Tag edition) const;
  std::vector<Tag> tags() const;
  const Parcel* FindParcel(Tag edition) const;

  // Stages a chain of parcels that ends in an edition of `epoch`. The active one is never let go.
  absl::Status Stage(std::span<const Parcel> parcels, Epoch epoch);
  // Lets go of all else up to `epoch`. The edition is staged, or was before a restart.
  void SetActive(Tag edition, Epoch epoch);

  void Forget(Tag edition);  // Its files are not to be trusted, so it must be staged anew.

  // The patches that lead from what a child holds to what it wants, or else the whole edition.
  Parcels Serve(const Want& want);

 private:
  struct Held {
    Tag tag{};
    Epoch epoch{};
  };

  void Remember(const Parcel& parcel);
  void Sweep();

  World& world_;
  std::vector<Held> held_;  // The active one first, and then the oldest.
  Tag active_{};
  std::deque<Parcel> log_;
};

}  // namespace mapperd
