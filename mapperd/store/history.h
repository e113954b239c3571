// What the SQLite store and the etcd store have in common.
//
// A history is three tables of encoded bytes, each keyed by epoch. Every epoch has a record. The
// first epoch, and the first epoch after each gap, has a snapshot: the whole map. Every other epoch
// has a delta from the epoch before it, and now and then a snapshot as well.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/mutex.h"
#include "mapperd/store/store.h"

namespace mapperd {

enum class StoreTable { kRecords, kDeltas, kSnapshots };
inline constexpr std::array kStoreTables = {StoreTable::kRecords, StoreTable::kDeltas,
                                            StoreTable::kSnapshots};
std::string_view NameOf(StoreTable table);

// A set of epochs, held as runs of consecutive epochs with a gap between each run and the next.
class EpochSet {
 public:
  struct Run {
    std::uint64_t first = 0;
    std::uint64_t last = 0;

    friend bool operator==(const Run&, const Run&) = default;
  };

  // Adds the epochs from `first` to `last`, which must come after all those in the set.
  void Append(std::uint64_t first, std::uint64_t last);

  const std::vector<Run>& runs() const { return runs_; }  // Oldest first.
  bool empty() const { return runs_.empty(); }
  std::uint64_t oldest() const { return empty() ? 0 : runs_.front().first; }
  std::uint64_t latest() const { return empty() ? 0 : runs_.back().last; }
  bool Contains(std::uint64_t epoch) const;
  EpochSet Newest(std::uint64_t count) const;

  friend bool operator==(const EpochSet&, const EpochSet&) = default;

 private:
  std::vector<Run> runs_;
};

// What the tables hold.
struct StoreExtent {
  EpochSet epochs;  // Those that have a record.
  std::uint64_t newest_snapshot = 0;

  // The epochs that callers may read. Epochs beyond `options.history` are hidden even if not pruned
  // yet.
  EpochSet Kept(const StoreOptions& options) const { return epochs.Newest(options.history); }
  absl::Status CheckKept(Epoch epoch, const StoreOptions& options) const;  // OK or NotFound.
  bool IsSnapshotDue(const StoreOptions& options) const {
    return epochs.latest() - newest_snapshot >= options.snapshot_every;
  }
};

// Remembers the first sign that a store is damaged. Any thread may call it.
class DamageLatch {
 public:
  // OK until Set() is called.
  absl::Status status() const {
    const MutexLock lock(mutex_);
    return status_;
  }
  // Returns status().
  absl::Status Set(const absl::Status& damage) {
    const MutexLock lock(mutex_);
    status_.Update(damage);
    return status_;
  }

 private:
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

// Returns the Head that identifies `map`. For any map of epoch 0 that is Head{}, as in a new store.
inline Head HeadOf(const Map& map) {
  return map.epoch == Epoch{} ? Head{} : Head{map.epoch, map.changed_at};
}

// The two rows that a commit adds.
struct EncodedCommit {
  StoreTable table;  // Where `map` goes: kSnapshots for a first commit or a jump, else kDeltas.
  std::string map;
  std::string record;
};
// Also checks the arguments of Store::Commit().
absl::StatusOr<EncodedCommit> EncodeCommit(const Map& previous, const Map& next,
                                           const EpochRecord& record);
// The Aborted status of a commit whose `previous` is not the latest map.
absl::Status DoesNotFollow(Epoch next, Epoch latest);

// Rebuilds a map. `rows` is a snapshot, followed by the deltas from there to `epoch`.
// On failure, the message says how the store is damaged.
absl::StatusOr<Map> Replay(std::span<const std::string> rows, Epoch epoch);
// Decodes `rows`, which are oldest first, into records that are newest first. Fails as Replay().
absl::StatusOr<std::vector<EpochRecord>> DecodeHistory(std::span<const std::string> rows);

}  // namespace mapperd
