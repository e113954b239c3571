// Tracks which file sets a node has staged, and keeps the most recent patches. A child that is a
// few epochs behind gets those patches instead of a whole file set.
#pragma once

#include <deque>

#include "core/tree/tree_io.h"

namespace mapperd {

class PatchCache {
 public:
  explicit PatchCache(TreeIo& io) : io_(io) {}

  bool Holds(ShortDigest file_set) const;
  std::vector<ShortDigest> held_digests() const;
  // Returns the recent patch that builds this file set, or null.
  const Patch* FindPatch(ShortDigest file_set) const;

  // Stages a chain of patches that leads to a file set of `epoch`. Older file sets may be released
  // to make room, but never the active one.
  absl::Status Stage(std::span<const Patch> patches, Epoch epoch);
  // Releases every other file set up to `epoch`. The file set must be staged, or have been active
  // before a restart.
  void SetActive(ShortDigest file_set, Epoch epoch);

  // Stops trusting a file set whose files may be damaged, so that it is staged again.
  void Forget(ShortDigest file_set);

  // Returns the patches that lead from a file set that the child holds to the one that it wants. If
  // there is no such chain, returns a full patch.
  Patches Serve(const FetchRequest& request);

 private:
  struct Held {
    ShortDigest short_digest{};
    Epoch epoch{};
  };

  void Remember(const Patch& patch);
  void ReleaseUnheld();

  TreeIo& io_;
  std::vector<Held> held_;  // The active file set first, then the others from oldest to newest.
  ShortDigest active_{};
  std::deque<Patch> recent_;
};

}  // namespace mapperd
